"""Corpora in and out, and treebanks."""
