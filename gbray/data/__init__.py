"""Images, manifests and splits."""
