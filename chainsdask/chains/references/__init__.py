"""References that a model finds for itself: a labelled part, or a face."""
