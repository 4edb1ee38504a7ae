"""Trainers of the online and batch LVQ rules."""
