"""Local files, object stores and HTTP servers behind one set of functions."""
