"""Class predictions, probabilities and novelty, from distances, neighbours and raw rows."""
