"""The study file and its overrides."""
