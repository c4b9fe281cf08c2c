"""The compiled model: a linear classifier over hashed n-grams decides each boundary independently."""
