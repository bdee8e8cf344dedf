"""Readers' feedback: how it is checked and stored, and how it becomes the next study's data. It imports no Ray."""
