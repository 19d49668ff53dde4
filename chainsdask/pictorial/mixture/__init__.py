"""Labelled parts as a tree of HOG templates and springs."""
