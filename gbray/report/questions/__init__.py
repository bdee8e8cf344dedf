"""A reviewer's questions: which labels are suspect, and what a checklist asks."""
