"""The classifiers that gbray tries when it chooses for itself. docs/benchmarks.md has the grounds."""

from gbray.tasks.trainer import Recipe
from gbray.training.params import DINOV2_BASE, FROZEN

RECIPES = (
    Recipe("dinov2", {"freeze": FROZEN}, default_folds=5),
    Recipe("convnext", {}, folds=3, default_folds=2),
    Recipe("convnext-long", {"epochs": 20}),
    Recipe("mobilenet", {"model": "mobilenetv3_large_100", "image_size": 160, "lr": 1.5e-3}, least_seconds=300),
    Recipe("dinov2-base", {"freeze": FROZEN, "model": DINOV2_BASE, "image_size": 224}, least_seconds=1800),
    Recipe("convnext-tiny", {"model": "convnext_tiny", "image_size": 224, "lr": 2e-4}, least_seconds=3600),
)
