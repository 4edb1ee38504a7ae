"""Editors: estimators that select the rows of a training set to keep."""
