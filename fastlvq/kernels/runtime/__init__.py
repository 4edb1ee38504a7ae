"""Compiler options, the disk cache and array conversion for kernels."""
