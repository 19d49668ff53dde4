"""Finding whole objects with chains."""
