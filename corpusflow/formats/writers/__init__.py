"""Output formats: encode annotated Arrow tables as the bytes of a part file."""
