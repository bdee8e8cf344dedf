"""Finished stages, kept under the hash of all that decided them."""
