"""A model's answers on a whole folder or manifest."""
