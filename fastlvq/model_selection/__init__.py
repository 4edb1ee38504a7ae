"""Splits, early stopping and model selection, which all trainers share."""
