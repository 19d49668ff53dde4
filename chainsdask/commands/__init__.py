"""One module for each command, named after it, with the record of its options."""
