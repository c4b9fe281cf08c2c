"""The tagger's CPU back end, in numba. It is the reference for the GPU back end."""
