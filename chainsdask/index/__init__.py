"""Sharded neighbour search and kernel density."""
