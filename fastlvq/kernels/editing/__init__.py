"""The sequential steps of the editing and condensing methods."""
