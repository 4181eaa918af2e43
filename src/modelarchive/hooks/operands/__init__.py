"""What is certain of the values in source, so that hooks can leave most of it alone."""
