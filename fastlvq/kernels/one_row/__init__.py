"""Single-row prediction and learning, for users' compiled loops."""
