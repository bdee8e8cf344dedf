"""Frozen backbones: their features, the views that those are stored for, and the layers that heads share."""
