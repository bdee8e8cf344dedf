"""`gbray compare`: two frozen models on the same patients."""
