"""The server's side of the labelling page."""
