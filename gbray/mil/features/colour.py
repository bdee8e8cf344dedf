"""The 259 colour features: the mean, and 256 of the patch reduced to the palette."""

import cv2
import numpy as np

from gbray.mil.features.histograms import direction_bins, histograms, ratio
from gbray.mil.features.palette import COLOURS, quantise
from gbray.mil.features.regions import find_regions

COHERENT_SHARE = 0.01
EDGE_BINS = 32
MAGNITUDE_BIN_WIDTH = 8

MEAN_NAMES = ("mean_red", "mean_green", "mean_blue")
_PER_COLOUR = ("histogram", "coherent", "incoherent", "largest_row", "largest_column", "correlogram")
COLOUR_NAMES = (
    *(f"colour_{part}_{colour:02d}" for part in _PER_COLOUR for colour in range(COLOURS)),
    *(f"colour_edge_{part}_{number:02d}" for part in ("magnitude", "direction") for number in range(EDGE_BINS)),
)


def mean_colour(patches: np.ndarray) -> np.ndarray:
    """Mean red, green and blue (n, 3), from 0 to 255."""
    return np.array([cv2.mean(patch)[:3] for patch in patches])


def colour_features(patches: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """The features (n, 256) in `COLOUR_NAMES`, each from 0 to 1."""
    indices = quantise(patches, palette)
    coherent, incoherent, largest_row, largest_column = _coherence(indices)
    shares = coherent + incoherent
    alike = histograms(indices, COLOURS, _like_neighbours(indices))
    correlogram = ratio(alike, shares * indices[0].size)
    return np.hstack([shares, coherent, incoherent, largest_row, largest_column, correlogram, _edges(indices, palette)])


def _coherence(indices: np.ndarray) -> np.ndarray:
    """(4, n, 32): each colour's share in large regions and in small ones, and the centroid of its largest region."""
    count, side, _ = indices.shape
    regions = find_regions(indices[:, None])
    slots = regions.patch * COLOURS + regions.value
    large = regions.size >= COHERENT_SHARE * side**2
    features = np.zeros((4, count * COLOURS))
    features[0] = np.bincount(slots, regions.size * large, count * COLOURS) / side**2
    features[1] = np.bincount(slots, regions.size * ~large, count * COLOURS) / side**2

    largest_size = np.zeros(count * COLOURS, np.int64)
    np.maximum.at(largest_size, slots, regions.size)
    tied = np.flatnonzero(regions.size == largest_size[slots])
    present, first = np.unique(slots[tied], return_index=True)
    largest = tied[first]
    features[2, present] = (regions.row_sum[largest] / largest_size[present] + 0.5) / side
    features[3, present] = (regions.column_sum[largest] / largest_size[present] + 0.5) / side
    return features.reshape(4, count, COLOURS)


def _like_neighbours(indices: np.ndarray) -> np.ndarray:
    """For each pixel, the share of its neighbours inside the patch that have its colour."""
    count, side, _ = indices.shape
    framed = np.full((count, side + 2, side + 2), COLOURS, np.uint8)
    framed[:, 1:-1, 1:-1] = indices
    pixels, alike = framed.ravel(), np.zeros(framed.size, np.uint8)
    for step in (1, side + 1, side + 2, side + 3):
        same = (pixels[step:] == pixels[:-step]).view(np.uint8)
        alike[step:] += same
        alike[:-step] += same
    span = np.full(side, 3, np.float32)
    span[[0, -1]] = 2
    return alike.reshape(framed.shape)[:, 1:-1, 1:-1] / (np.outer(span, span) - 1)


def _edges(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """Histograms (n, 64) of the Sobel gradient in whichever plane of the reduced patch has the strongest."""
    side = indices.shape[-1]
    stacked = indices.reshape(-1, side)
    tables = np.zeros((3, 256), np.uint8)
    tables[:, :COLOURS] = np.rint(palette.T)

    along_x, along_y = np.zeros((2, *stacked.shape), np.int16)
    strongest = np.zeros(stacked.shape, np.float32)
    for table in tables:
        plane_x, plane_y = cv2.spatialGradient(cv2.LUT(stacked, table))
        squared = np.square(plane_x, dtype=np.float32) + np.square(plane_y, dtype=np.float32)
        stronger = (squared > strongest).view(np.uint8)
        cv2.copyTo(plane_x, stronger, along_x)
        cv2.copyTo(plane_y, stronger, along_y)
        np.maximum(strongest, squared, out=strongest)

    magnitudes = np.sqrt(strongest).reshape(indices.shape)
    magnitude_bins = np.minimum(magnitudes / MAGNITUDE_BIN_WIDTH, EDGE_BINS - 1).astype(np.uint8)
    directions = direction_bins(along_x, along_y, EDGE_BINS, signed=True).reshape(indices.shape)
    # On a patch's outermost pixels the filter has seen the next patch of the stack.
    inner = np.s_[:, 1:-1, 1:-1]
    counts = (
        histograms(magnitude_bins[inner], EDGE_BINS),
        histograms(directions[inner], EDGE_BINS, magnitudes[inner] > 0),
    )
    return np.hstack(counts) / (side - 2) ** 2
