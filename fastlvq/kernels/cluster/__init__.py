"""Kernels for k-means and fuzzy c-means."""
