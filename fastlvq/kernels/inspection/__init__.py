"""Kernels that explain a prediction."""
