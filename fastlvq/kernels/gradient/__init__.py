"""Distances, losses and gradient descent for learnt metrics."""
