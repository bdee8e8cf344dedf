"""A study's results, for people and for programs."""
