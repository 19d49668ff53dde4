"""The server's side of the review page."""
