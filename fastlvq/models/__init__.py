"""Fitted models: typed, immutable objects that predict. They do not depend on scikit-learn."""
