"""A file's frames, and the part of them that holds the picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gbray.data.images import read_image


@dataclass(frozen=True)
class Scan:
    frames: Sequence[np.ndarray]
    """Whole and upright, as a viewer shows them. A still has one."""
    window: tuple[int, int, int, int]
    """(x0, y0, x1, y1) of what a model sees of each frame."""

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Scan":
        return cls([pixels], (0, 0, pixels.shape[1], pixels.shape[0]))

    def cut(self, whole: np.ndarray) -> np.ndarray:
        """The window's part of a frame, or of a mask of that size."""
        x0, y0, x1, y1 = self.window
        return whole[y0:y1, x0:x1]


def read_scan(content: bytes) -> Scan:
    return Scan.of(read_image(content))
