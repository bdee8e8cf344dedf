"""A trained model: its folder, its members and its answers."""
