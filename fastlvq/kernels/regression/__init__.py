"""Kernels of the regressors."""
