"""The tagger's GPU back end, in Triton."""
