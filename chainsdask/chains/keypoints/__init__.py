"""Finding labelled parts with chains."""
