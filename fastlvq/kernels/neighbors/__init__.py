"""The distance and exact nearest-neighbour searches."""
