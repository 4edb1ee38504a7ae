"""Threads, row ranges and the execution context of a call."""
