"""The model kinds, their bundles, and the Annotator that is the interface to all of them."""
