"""The 32 k-means colours to which patches are reduced."""

import cv2
import numpy as np
from numba import njit

from gbray.core.errors import InputError
from gbray.mil.clustering import k_means
from gbray.mil.features.checks import check_patches

COLOURS = 32
SAMPLE_PIXELS = 20_000
MAX_ITERATIONS = 100


def fit_palette(patches: np.ndarray, seed: int) -> np.ndarray:
    """Float32 (32, 3) RGB colours, from dark to bright, by k-means on a sample of the patches' pixels.

    A sample with fewer than 32 colours repeats its brightest one, and no pixel maps to the repeats.
    """
    check_patches(patches)
    if len(patches) == 0:
        raise InputError("A palette needs at least one patch.")
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")
    rng = np.random.default_rng(seed)
    available = patches.size // 3
    chosen = rng.choice(available, min(SAMPLE_PIXELS, available), replace=False)
    pixels = patches[np.unravel_index(chosen, patches.shape[:3])]

    colours = np.unique(pixels, axis=0).astype(np.float32)
    if len(colours) > COLOURS:
        clusters = k_means(pixels.astype(np.float32), COLOURS, MAX_ITERATIONS, int(rng.integers(2**32)))
        colours = clusters.cluster_centers_.clip(0, 255)  # Rounding can take black or white out of the range.
    colours = colours[np.argsort(colours.sum(axis=1), kind="stable")]
    return np.pad(colours, ((0, COLOURS - len(colours)), (0, 0)), mode="edge")


def check_palette(palette: np.ndarray) -> np.ndarray:
    """A float32 copy of a valid palette."""
    colours = np.array(palette, np.float32, order="C")
    if colours.shape != (COLOURS, 3):
        raise InputError(f"A palette must have the shape ({COLOURS}, 3), not {colours.shape}.")
    if not ((colours >= 0) & (colours <= 255)).all():
        raise InputError("A palette's values must all be between 0 and 255.")
    return colours


def quantise(pixels: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """For uint8 RGB pixels (..., 3), the uint8 index (...) of the nearest colour; the lowest index wins a tie."""
    red, green, blue = cv2.split(pixels.reshape(1, -1, 3))
    nearest = np.zeros(red.size, np.uint8)
    _find_nearest(red[0], green[0], blue[0], palette, np.full(red.size, np.inf, np.float32), nearest)
    return nearest.reshape(pixels.shape[:-1])


@njit(cache=True, nogil=True)
def _find_nearest(
    red: np.ndarray, green: np.ndarray, blue: np.ndarray, palette: np.ndarray, least: np.ndarray, nearest: np.ndarray
) -> None:
    # With the pixels in the inner loop and no branch, the compiler takes many of them at once.
    for colour in range(len(palette)):
        to_red, to_green, to_blue = palette[colour, 0], palette[colour, 1], palette[colour, 2]
        for pixel in range(len(nearest)):
            off_red, off_green, off_blue = red[pixel] - to_red, green[pixel] - to_green, blue[pixel] - to_blue
            distance = off_red * off_red + off_green * off_green + off_blue * off_blue
            so_far, best = least[pixel], nearest[pixel]
            nearest[pixel] = np.uint8(colour) if distance < so_far else best
            least[pixel] = distance if distance < so_far else so_far
