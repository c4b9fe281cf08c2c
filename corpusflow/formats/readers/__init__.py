"""Input formats: one `Reader` for each, listed in `registry.READERS` and used through `reading`."""
