"""What is worth knowing about a data set before training on it: copies, shortcuts and faults."""
