"""Inspect fitted models and explain their predictions, in terms of the input features."""
