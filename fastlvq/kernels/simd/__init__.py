"""Portable vector arithmetic and its tiled memory layout."""
