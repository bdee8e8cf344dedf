"""Finding the same picture twice, so that its copies stay on one side of a split."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from gbray.data.dataset import Sample
from gbray.data.images import as_grey, resize
from gbray.data.tables import folded

_SIDE = 32
_COPY_CORRELATION = 0.99
_FINGERPRINT_BITS = 256
_MOST_DIFFERING_BITS = 16
_BLOCK = 1024


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """A unit vector whose dot product with another is the correlation of the two shrunken pictures."""
    values = resize(as_grey(pixels), _SIDE, _SIDE).astype(np.float32).ravel()
    values -= values.mean()
    return values / max(float(np.linalg.norm(values)), 1e-6)


def link_patients(samples: Sequence[Sample]) -> np.ndarray:
    """A group number for each sample. A group is a patient, joined with all who share a copy of a picture."""
    links = []
    first: dict[tuple[str, str], int] = {}
    for index, sample in enumerate(samples):
        # 'p1' and 'P1' may be one person, and keeping two people on one side costs nothing.
        keys = ("id", folded(sample.patient)), ("file", sample.digest), *(("tie", tie) for tie in sample.ties)
        links += [(index, first.setdefault(key, index)) for key in keys]
    return connect(len(samples), [*links, *copy_pairs(samples)])


def copy_pairs(samples: Sequence[Sample]) -> list[tuple[int, int]]:
    """The samples that show the same picture, as pairs of indices."""
    pictured = [index for index, sample in enumerate(samples) if sample.thumbnail is not None]
    thumbnails = np.array([samples[index].thumbnail for index in pictured])
    found = []
    for start in range(0, len(pictured), _BLOCK):
        pairs = np.argwhere(thumbnails[start : start + _BLOCK] @ thumbnails[start:].T > _COPY_CORRELATION) + start
        found += [(pictured[one], pictured[other]) for one, other in pairs if one < other]
    return found


def connect(count: int, links: Sequence[tuple[int, int]]) -> np.ndarray:
    """A group number for each of `count` items, shared by those that a chain of links joins."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(links)), tuple(np.array(links, int).reshape(-1, 2).T)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def fingerprints(samples: Sequence[Sample]) -> np.ndarray:
    """uint8 (n, 32): the signs of fixed random projections, which near copies share and which hold no pixels."""
    thumbnails = np.array([sample.thumbnail for sample in samples if sample.thumbnail is not None])
    return np.packbits(thumbnails.reshape(-1, _SIDE**2) @ _projections() > 0, axis=1)


def matches_any(candidates: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each candidate fingerprint, whether a known one is near it."""
    return np.array([(np.bitwise_count(known ^ one).sum(1) <= _MOST_DIFFERING_BITS).any() for one in candidates])


@cache
def _projections() -> np.ndarray:
    # RandomState's stream is frozen, and stored fingerprints depend on it.
    return np.random.RandomState(0).standard_normal((_SIDE**2, _FINGERPRINT_BITS)).astype(np.float32)
