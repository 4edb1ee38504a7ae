"""Validation and preprocessing of user input for kernels, which do no checks themselves."""
