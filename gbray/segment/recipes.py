"""The segmenters that gbray tries when it chooses for itself. docs/benchmarks.md has the grounds."""

from gbray.tasks.trainer import Recipe
from gbray.training.params import DINOV2_BASE, FROZEN

RECIPES = (
    Recipe("dinov2-quick", {"freeze": FROZEN, "views": 2, "epochs": 6}, folds=1),
    Recipe("dinov2", {"freeze": FROZEN}, default_folds=5),
    Recipe("mobilenet-160", {"image_size": 160, "epochs": 32, "keep": "last"}, folds=3, default_folds=2),
    Recipe("dinov2-352", {"freeze": FROZEN, "image_size": 352}, least_seconds=300),
    Recipe("convnext", {"model": "convnext_atto", "lr": 5e-4}, least_seconds=300),
    Recipe("dinov2-base", {"freeze": FROZEN, "model": DINOV2_BASE, "image_size": 352}, least_seconds=1800),
    Recipe("convnext-tiny", {"model": "convnext_tiny", "image_size": 320, "lr": 3e-4}, least_seconds=3600),
)
