"""The 405 texture features of a patch's intensity: HOG, Tamura's three and the MPEG-7 edge histogram."""

from itertools import product

import cv2
import numpy as np
from skimage.feature import hog

from gbray.mil.features.histograms import direction_bins, histograms, ratio

CELLS = 4
HOG_BINS = 7
TAMURA_BINS = 16
TAMURA_THRESHOLD = 12
EDGE_THRESHOLD = 11

EDGE_KINDS = ("vertical", "horizontal", "diagonal45", "diagonal135", "nondirectional")
_QUADRANTS = {"top_left": (0, 0), "top_right": (0, 2), "bottom_left": (2, 0), "bottom_right": (2, 2), "centre": (1, 1)}
_EDGE_AREAS: dict[str, tuple[int | slice, int | slice]] = {
    **{f"cell{row}{column}": np.s_[row, column] for row, column in product(range(CELLS), repeat=2)},
    "global": np.s_[:, :],
    **{f"row{row}": np.s_[row, :] for row in range(CELLS)},
    **{f"column{column}": np.s_[:, column] for column in range(CELLS)},
    **{name: np.s_[row : row + 2, column : column + 2] for name, (row, column) in _QUADRANTS.items()},
}
_CELL_MASKS = np.eye(CELLS**2).reshape(CELLS, CELLS, -1)
_AREA_WEIGHTS = np.array([_CELL_MASKS[area].reshape(-1, CELLS**2).mean(axis=0) for area in _EDGE_AREAS.values()])

TEXTURE_NAMES = (
    *(
        f"hog_block{block_row}{block_column}_cell{row}{column}_bin{number}"
        for block_row, block_column, row, column, number in np.ndindex(CELLS - 1, CELLS - 1, 2, 2, HOG_BINS)
    ),
    "tamura_coarseness",
    "tamura_contrast",
    "tamura_directionality",
    *(f"edge_{area}_{kind}" for area in _EDGE_AREAS for kind in EDGE_KINDS),
)


def texture_features(patches: np.ndarray) -> np.ndarray:
    """The features (n, 405) in `TEXTURE_NAMES`."""
    stacked = patches.reshape(-1, *patches.shape[2:])
    grey = cv2.cvtColor(stacked, cv2.COLOR_RGB2GRAY).reshape(patches.shape[:3]).astype(np.float32)
    return np.column_stack([_hog(grey), _coarseness(grey), _contrast(grey), _directionality(grey), _edge_shares(grey)])


def _cell_numbers(side: int) -> np.ndarray:
    """For each place in a square, the number of its cell in reading order."""
    position = (np.arange(side) * CELLS // side).astype(np.uint8)
    return position[:, None] * CELLS + position


def _hog(grey: np.ndarray) -> np.ndarray:
    cell = grey.shape[1] // CELLS
    return np.array([hog(patch, HOG_BINS, (cell, cell), (2, 2), "L2-Hys") for patch in grey])


def _coarseness(grey: np.ndarray) -> np.ndarray:
    """The mean width of the two adjoining windows that differ most, over the central pixels, where all windows fit."""
    count, side, _ = grey.shape
    margin, extent = side // 4, side // 2
    greatest, best_width = np.zeros((2, count, extent, extent), np.float32)
    for width in (2**power for power in range(margin.bit_length())):
        means = cv2.blur(grey.reshape(-1, side), (width, width), anchor=(0, 0)).reshape(grey.shape)
        before, across, after = (slice(margin - back, margin - back + extent) for back in (width, width // 2, 0))
        difference = np.maximum(
            np.abs(means[:, across, after] - means[:, across, before]),
            np.abs(means[:, after, across] - means[:, before, across]),
        )
        best_width = np.maximum(best_width, (difference >= greatest) * np.float32(width))
        greatest = np.maximum(greatest, difference)
    return best_width.mean(axis=(1, 2))


def _contrast(grey: np.ndarray) -> np.ndarray:
    """The standard deviation over the fourth root of the kurtosis."""
    squares = np.square(grey - grey.mean(axis=(1, 2), keepdims=True, dtype=np.float64))
    return ratio(squares.mean(axis=(1, 2)), np.square(squares).mean(axis=(1, 2)) ** 0.25)


def _directionality(grey: np.ndarray) -> np.ndarray:
    """1 when all strong gradients share one direction, 0 when they are spread evenly or there are none."""
    stacked = grey.reshape(-1, grey.shape[-1])
    difference, total = np.array([-1, 0, 1], np.float32), np.ones(3, np.float32)
    along_x = cv2.sepFilter2D(stacked, -1, difference, total).reshape(grey.shape)[:, 1:-1, 1:-1]
    along_y = cv2.sepFilter2D(stacked, -1, total, difference).reshape(grey.shape)[:, 1:-1, 1:-1]
    strong = np.abs(along_x) + np.abs(along_y) >= 2 * TAMURA_THRESHOLD
    counts = histograms(direction_bins(along_x, along_y, TAMURA_BINS, signed=False), TAMURA_BINS, strong)

    apart = np.abs(np.arange(TAMURA_BINS) - counts.argmax(axis=1, keepdims=True))
    squared = np.minimum(apart, TAMURA_BINS - apart) ** 2
    spread = ratio((counts * squared).sum(axis=1), counts.sum(axis=1) * squared.mean(axis=1), otherwise=1.0)
    return np.maximum(1 - spread, 0)


def _edge_shares(grey: np.ndarray) -> np.ndarray:
    """For each area and kind of edge, the share of its 2 x 2 blocks in which that kind is the strongest."""
    count, side, _ = grey.shape
    falling = grey[:, ::2, ::2] - grey[:, 1::2, 1::2]
    rising = grey[:, ::2, 1::2] - grey[:, 1::2, ::2]
    crossed = grey[:, ::2, ::2] + grey[:, 1::2, 1::2] - grey[:, ::2, 1::2] - grey[:, 1::2, ::2]
    # Squares keep the diagonal filters' factor, the root of 2, exact.
    responses = (falling - rising) ** 2, (falling + rising) ** 2, 2 * falling**2, 2 * rising**2, 4 * crossed**2
    strongest, kinds = np.zeros_like(falling), np.zeros(falling.shape, np.uint8)
    for kind, response in enumerate(responses):
        kinds = np.maximum(kinds, (response > strongest) * np.uint8(kind))
        strongest = np.maximum(strongest, response)

    bins = _cell_numbers(side // 2) * len(EDGE_KINDS) + kinds
    counts = histograms(bins, CELLS**2 * len(EDGE_KINDS), strongest >= EDGE_THRESHOLD**2)
    cells = counts.reshape(count, CELLS**2, -1) / (side // 2 // CELLS) ** 2
    return (_AREA_WEIGHTS @ cells).reshape(count, -1)
