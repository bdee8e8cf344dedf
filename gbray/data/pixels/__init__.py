"""From a file's bytes to the pixels and masks that a model sees."""
