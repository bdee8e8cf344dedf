"""gbray."""
