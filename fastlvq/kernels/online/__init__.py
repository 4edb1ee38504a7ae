"""Kernels of the online LVQ rules, which update the codebook one row at a time."""
