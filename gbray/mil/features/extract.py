"""Feature vectors of patches. The features that need no palette come first, so folds can share them."""

from collections.abc import Callable

import numpy as np

from gbray.core.errors import InputError
from gbray.mil.features.checks import check_patches
from gbray.mil.features.colour import COLOUR_NAMES, MEAN_NAMES, colour_features, mean_colour
from gbray.mil.features.palette import check_palette
from gbray.mil.features.statistics import STATISTIC_NAMES, statistic_features
from gbray.mil.features.texture import TEXTURE_NAMES, texture_features

FIXED_NAMES = (*MEAN_NAMES, *TEXTURE_NAMES, *STATISTIC_NAMES)
FEATURE_NAMES = (*FIXED_NAMES, *COLOUR_NAMES)

# Enough to hide NumPy's cost per call, few enough for the working arrays to stay in the processor's cache.
BATCH_PIXELS = 16 * 64 * 64


def fixed_features(patches: np.ndarray) -> np.ndarray:
    """The first 451 features, float32 (n, 451), of uint8 RGB patches (n, side, side, 3): mean, texture, statistics."""
    check_patches(patches)
    groups = mean_colour, texture_features, statistic_features
    return _in_batches(patches, len(FIXED_NAMES), lambda batch: np.hstack([group(batch) for group in groups]))


def palette_features(patches: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """The last 256 features, float32 (n, 256): those of the patches reduced to the palette's (32, 3) colours."""
    check_patches(patches)
    colours = check_palette(palette)
    return _in_batches(patches, len(COLOUR_NAMES), lambda batch: colour_features(batch, colours))


def patch_features(patches: np.ndarray, palette: np.ndarray, fixed: np.ndarray | None = None) -> np.ndarray:
    """All features, float32 (n, 707), in the order of `FEATURE_NAMES`. `fixed` is `fixed_features(patches)`."""
    from_palette = palette_features(patches, palette)
    expected = (len(patches), len(FIXED_NAMES))
    if fixed is None:
        fixed = fixed_features(patches)
    elif np.shape(fixed) != expected:
        raise InputError(f"The fixed features of these patches must have the shape {expected}, not {np.shape(fixed)}.")
    return np.hstack([fixed, from_palette], dtype=np.float32)


def _in_batches(patches: np.ndarray, width: int, compute: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    features = np.empty((len(patches), width), np.float32)
    step = max(1, BATCH_PIXELS // patches.shape[1] ** 2)
    for start in range(0, len(patches), step):
        features[start : start + step] = compute(np.ascontiguousarray(patches[start : start + step]))
    return features
