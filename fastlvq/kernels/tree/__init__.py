"""Kernels that grow, prune and traverse classification trees."""
