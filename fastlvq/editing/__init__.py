"""Editing and condensing algorithms, which select the training rows to keep."""
