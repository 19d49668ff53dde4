"""Labelled parts as a mixture of parts: a tree of HOG templates of several types each, joined by springs."""
