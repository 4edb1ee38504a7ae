"""Prediction quality and fit time of every classifier, compared between two commits."""
