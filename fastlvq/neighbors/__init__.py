"""Exact nearest-neighbour search. Other packages use `Index`, and never choose a method."""
