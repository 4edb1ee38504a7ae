"""Conversion, aggregation and encoding of intervals and other symbolic data."""
