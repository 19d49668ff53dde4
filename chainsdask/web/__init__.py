"""Pages that a running command serves."""
