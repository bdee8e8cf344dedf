"""Probability maps: (classes, height, width) values that cover an image, at a network's own resolution."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

LEVELS = 255


def rounded(maps: np.ndarray) -> np.ndarray:
    """As they are stored, so that a stored output and a fresh one give the same figures."""
    return np.rint(maps * LEVELS).astype(np.float32) / LEVELS


def maps_to_json(maps: np.ndarray) -> dict[str, Any]:
    levels = np.rint(maps * LEVELS).astype(np.uint8)
    return {"shape": levels.shape, "levels": base64.b64encode(zlib.compress(levels.tobytes())).decode()}


def maps_from_json(stored: dict[str, Any]) -> np.ndarray:
    levels = np.frombuffer(zlib.decompress(base64.b64decode(stored["levels"])), np.uint8)
    return levels.reshape(stored["shape"]).astype(np.float32) / LEVELS


def mean_maps(members: Sequence[np.ndarray], shares: Sequence[float] | None) -> np.ndarray:
    """At the finest member's resolution."""
    size = max(members, key=np.size).shape[:0:-1]
    alike = [[cv2.resize(one, size) for one in maps] for maps in members]
    return np.average(alike, 0, shares).astype(np.float32)
