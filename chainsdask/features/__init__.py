"""Edges, dense SIFT, colour, HOG and pyramids."""
