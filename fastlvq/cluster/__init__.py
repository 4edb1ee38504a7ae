"""k-means, fuzzy c-means, and the initialization of prototypes."""
