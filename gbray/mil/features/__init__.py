"""The 707 patch features of "A Multiple-instance Learning Approach for the Assessment of Gallbladder Vascularity from
Laparoscopic Images", section 2.2. docs/patch-features.md defines each."""

from gbray.mil.features.extract import FEATURE_NAMES, fixed_features, palette_features, patch_features
from gbray.mil.features.palette import fit_palette

__all__ = ["FEATURE_NAMES", "fit_palette", "fixed_features", "palette_features", "patch_features"]
