"""The classifiers that gbray tries when it chooses for itself. docs/benchmarks.md has the grounds."""

from gbray.tasks.trainer import Recipe
from gbray.training.params import DINOV2_BASE, FROZEN

RECIPES = (
    Recipe("dinov2", {"freeze": FROZEN}, is_default=True),
    Recipe("convnext", {}, folds=1, is_default=True),
    Recipe("convnext-long", {"image_size": 96, "epochs": 20}),
    Recipe("dinov2-base", {"freeze": FROZEN, "model": DINOV2_BASE, "image_size": 224}, least_seconds=1800),
    Recipe("convnext-tiny", {"model": "convnext_tiny", "image_size": 224, "lr": 2e-4}, least_seconds=3600),
)
