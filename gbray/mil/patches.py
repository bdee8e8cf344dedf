"""The instances of a bag: square patches on a grid inside an image's region of interest."""

import cv2
import numpy as np

from gbray.core.errors import InputError


def patch_corners(region: np.ndarray, size: int = 64, overlap: float = 0.5) -> np.ndarray:
    """Top-left corners (n, 2), as (x, y) in reading order, of the patches wholly inside a bool (H, W) region.

    The grid starts at the image's top-left pixel. When none of its patches fits, there is one patch, centred on the
    region and then moved inside the image. Along a side shorter than a patch, that corner is negative or zero.
    """
    _check_size(size)
    if not 0 <= overlap < 1:
        raise InputError(f"The patch overlap must be at least 0 and below 1, not {overlap}.")
    inside = np.asarray(region) != 0
    if inside.ndim != 2:
        raise InputError(f"A region must have the shape (height, width), not {inside.shape}.")
    if not inside.any():
        raise InputError("The region of interest is empty. Mark at least one pixel, or leave the mask out.")

    stride = max(1, round(size * (1 - overlap)))
    sums = cv2.integral(inside.astype(np.uint8))
    covered = sums[size:, size:] - sums[:-size, size:] - sums[size:, :-size] + sums[:-size, :-size]
    corners = np.argwhere(covered[::stride, ::stride] == size * size)[:, ::-1] * stride
    return corners if len(corners) else _centred_corner(inside, size)[None]


def cut_patches(image: np.ndarray, corners: np.ndarray, size: int = 64) -> np.ndarray:
    """Patches uint8 (n, size, size, 3) of a uint8 (H, W, 3) image, which is mirrored where a patch passes its edge."""
    _check_size(size)
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or image.size == 0:
        raise InputError(f"Patches are cut from a uint8 (height, width, 3) image, not {image.dtype} {image.shape}.")
    corners = np.asarray(corners)
    if corners.ndim != 2 or corners.shape[1] != 2 or not np.issubdtype(corners.dtype, np.integer):
        raise InputError(f"Patch corners must be integers of shape (n, 2), not {corners.dtype} {corners.shape}.")

    height, width = image.shape[:2]
    patches = np.empty((len(corners), size, size, 3), np.uint8)
    for patch, (x, y) in zip(patches, corners.tolist(), strict=True):
        if not (-size < x < width and -size < y < height):
            raise InputError(f"The patch at x={x}, y={y} lies outside the {width} x {height} image.")
        visible = image[max(y, 0) : y + size, max(x, 0) : x + size]
        if visible.shape != patch.shape:
            # A black border would add edges and a colour that the tissue does not have.
            above_and_below = max(-y, 0), max(y + size - height, 0)
            left_and_right = max(-x, 0), max(x + size - width, 0)
            visible = np.pad(visible, (above_and_below, left_and_right, (0, 0)), mode="symmetric")
        patch[:] = visible
    return patches


def _check_size(size: int) -> None:
    if not isinstance(size, int | np.integer) or size < 1:
        raise InputError(f"The patch size must be a positive whole number of pixels, not {size}.")


def _centred_corner(inside: np.ndarray, size: int) -> np.ndarray:
    pixels = np.argwhere(inside)
    # The centroid of a ring or of scattered parts may lie outside them, so take the region's pixel nearest to it.
    centre = pixels[np.square(pixels - pixels.mean(axis=0)).sum(axis=1).argmin()]
    slack = np.array(inside.shape) - size
    return np.clip(centre - (size - 1) // 2, np.minimum(slack, 0), np.maximum(slack, 0))[::-1]
