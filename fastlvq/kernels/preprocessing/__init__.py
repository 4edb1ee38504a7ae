"""Validation and transformation of raw rows for the other kernels."""
