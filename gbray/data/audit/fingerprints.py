"""Whether two pictures are one: they are compared by the fine grain of their tissue.

Two scans of an organ share its outline, and two from one scanner share its sector and its text. Only copies share
the grain, and it outlasts resizing, JPEG, a change of brightness and a few calipers. The grain of a mirrored or
turned picture is its grain mirrored or turned, so each picture is measured once and compared in all eight ways.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from functools import cache

import cv2
import numpy as np

from gbray.data.pixels.images import as_grey, resize

GRAIN_SIZE = 32 * 32
TURNS = 8
"""The four quarter turns of a picture, and those of its mirror image."""

_SIDE = 64
_NEAR_BLACK = 3
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_NARROWEST_TISSUE = np.ones((7, 7), np.uint8)
_NOISE = 0.3
_LEAST_GRAIN_A_ROW = 0.1
_WORTH_COMPARING, _WORTH_ALIGNING = 0.5, 0.65
_COPY, _COPY_IN_THE_MIDDLE, _ALIGNED_COPY = 0.72, 0.6, 0.7
_MOST_COMPARED = 64
_BLOCK = 64


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    return resize(as_grey(pixels), _SIDE, _SIDE)


def grain(picture: np.ndarray) -> np.ndarray:
    """A thumbnail's grain as a unit vector. The dot product of two is near 0 for strangers and near 1 for copies."""
    return _Tissue(picture).unit(32, 1.2)


def in_all_turns(squares: np.ndarray) -> np.ndarray:
    """(..., TURNS, cells) of flattened squares (..., cells), such as grains. The first turn changes nothing."""
    return squares.take(_turned_cells(math.isqrt(squares.shape[-1])), axis=-1)


def group_copies(thumbnails: Sequence[np.ndarray], files: Sequence[str]) -> np.ndarray:
    """A group number for each picture, shared by all its copies. Frames of one file are not compared.

    In each round a picture is compared with its likeliest few outside its group. If it has more and its group has
    grown, it gets another round. So thousands of copies take a few rounds, and not a comparison of every pair.
    """
    count = len(thumbnails)
    fine, coarse = np.empty((count, GRAIN_SIZE), np.float32), np.empty((count, 256), np.float32)
    for index, tissue in enumerate(map(_Tissue, thumbnails)):
        fine[index], coarse[index] = tissue.unit(32, 1.2), tissue.unit(16, 2)
    file_of = np.unique(files, return_inverse=True)[1]
    groups, waiting, aligned = np.arange(count), np.arange(count), set[tuple[int, int]]()
    while len(waiting):
        links, doubtful, has_more = [], set(), np.zeros(count, bool)
        for index, scores in _scores(coarse, waiting):
            others = np.flatnonzero(scores > _WORTH_COMPARING)
            others = others[(groups[others] != groups[index]) & (file_of[others] != file_of[index])]
            if len(others) > _MOST_COMPARED:
                has_more[index] = True
                others = others[np.argpartition(-scores[others], _MOST_COMPARED)[:_MOST_COMPARED]]
            if not len(others):
                continue
            turned = in_all_turns(fine[index])
            likeness = fine[others] @ turned.T
            is_alike = likeness.max(1) > _COPY
            alike, unlike = others[is_alike], others[~is_alike]
            if len(alike):
                # A frame full of the scanner's own lettering can carry a pair over the line. Its middle cannot.
                in_the_middle = _middles(fine[alike]) @ _middles(turned).T
                agrees = ((likeness[is_alike] > _COPY) & (in_the_middle > _COPY_IN_THE_MIDDLE)).any(1)
                links += [(groups[index], group) for group in np.unique(groups[alike[agrees]]).tolist()]
            if len(unlike) and scores[unlike].max() > _WORTH_ALIGNING:
                best = int(unlike[scores[unlike].argmax()])
                doubtful.add((min(index, best), max(index, best)))
        for one, other in doubtful - aligned:
            turn = (in_all_turns(coarse[other]) @ coarse[one]).argmax()
            facing = in_all_turns(thumbnails[other].ravel())[turn].reshape(_SIDE, _SIDE)
            if _is_cut_otherwise(thumbnails[one], facing):
                links.append((groups[one], groups[other]))
        aligned |= doubtful
        merged = connect(count, links)[groups]
        has_grown = np.bincount(merged)[merged] > np.bincount(groups)[groups]
        groups, waiting = merged, np.flatnonzero(has_more & has_grown)
    return groups


def connect(count: int, links: Sequence[tuple[int, int]]) -> np.ndarray:
    """A group number for each of `count` items, shared by those that a chain of links joins."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(links)), tuple(np.array(links, int).reshape(-1, 2).T)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _scores(grains: np.ndarray, indices: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each of the indices, with its likeness to every picture, in the turn that suits that picture best."""
    for start in range(0, len(indices), _BLOCK):
        block = indices[start : start + _BLOCK]
        by_turn = in_all_turns(grains[block]).reshape(len(block) * TURNS, -1) @ grains.T
        yield from zip(block.tolist(), by_turn.reshape(len(block), TURNS, -1).max(1), strict=True)


@cache
def _turned_cells(side: int) -> np.ndarray:
    cells = np.arange(side**2).reshape(side, side)
    return np.array([np.rot90(face, quarters).ravel() for face in (cells, cells[:, ::-1]) for quarters in range(4)])


def _middles(grains: np.ndarray) -> np.ndarray:
    """Unit vectors. A middle that is all black, as in a large cyst, has nothing to say, so the whole stands for it."""
    middles = np.zeros_like(grains).reshape(-1, 32, 32)
    middles[:, 8:24, 8:24] = grains.reshape(-1, 32, 32)[:, 8:24, 8:24]
    weighted = middles.reshape(grains.shape) + 0.1 * grains
    return weighted / np.linalg.norm(weighted, axis=1, keepdims=True)


def _is_cut_otherwise(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether they are one picture with a margin more or less."""
    tissue, start = _Tissue(one), np.eye(2, 3, dtype=np.float32)
    until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 5e-3)
    contrasts = tissue.contrast(32, 2.5), _Tissue(other).contrast(32, 2.5)
    try:
        score, warp = cv2.findTransformECC(*contrasts, start, cv2.MOTION_AFFINE, until, np.empty(0), 3)
    except cv2.error:
        return False
    if score < _ALIGNED_COPY:
        return False
    warp[:, 2] = 2 * warp[:, 2] + 0.5 - warp[:, :2].sum(1) / 2
    moved = cv2.warpAffine(other, warp, (_SIDE, _SIDE), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return tissue.unit(_SIDE, 1.5) @ _Tissue(moved).unit(_SIDE, 1.5) > _ALIGNED_COPY


class _Tissue:
    """A thumbnail without its black and flat parts, their edges, and the strips of text between them."""

    def __init__(self, picture: np.ndarray) -> None:
        is_flat = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, _NEIGHBOURS) == 0
        is_blank = np.maximum(cv2.dilate(is_flat.view(np.uint8), _NEIGHBOURS), picture <= _NEAR_BLACK)
        shown = 1 - cv2.dilate(is_blank, _NEIGHBOURS)
        self.picture, self.shown = picture, cv2.morphologyEx(shown, cv2.MORPH_OPEN, _NARROWEST_TISSUE).astype("f")

    def contrast(self, side: int, reach: float) -> np.ndarray:
        """Each cell against its surroundings, in units of their spread."""
        weights = resize(self.shown, side, side)
        values = resize(self.picture * self.shown, side, side) / (weights + 1e-6)
        around = cv2.GaussianBlur(weights, (0, 0), reach) + 1e-6
        detail = values - cv2.GaussianBlur(values * weights, (0, 0), reach) / around
        spread = cv2.GaussianBlur(np.abs(detail) * weights, (0, 0), reach) / around
        return weights * around * detail / (spread + _NOISE)

    def unit(self, side: int, reach: float) -> np.ndarray:
        vector = self.contrast(side, reach).ravel()
        if np.linalg.norm(vector) < _LEAST_GRAIN_A_ROW * side:
            # Too little to judge by, so it matches only the very same thumbnail.
            vector = np.random.RandomState(zlib.crc32(self.picture.tobytes())).standard_normal(side**2).astype("f")
        return vector / np.linalg.norm(vector)
