"""Infrastructure shared by all numba kernels."""
