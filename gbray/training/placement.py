"""Putting an image on a network's square input, and taking its answers back."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from gbray.data.pixels.images import resize

_LARGEST_STRIDE = 64
PIXELS_A_MAP_CELL = 2


@dataclass(frozen=True)
class Placement:
    """Where an image lies on the network's square input."""

    width: int
    height: int
    side: int
    scaled: tuple[int, int]

    @classmethod
    def of(cls, pixels: np.ndarray, side: int, mode: str = "letterbox") -> "Placement":
        """`letterbox` scales the long side to `side`. `native` only pads, beyond `side` if it must."""
        height, width = pixels.shape[:2]
        longest = max(width, height)
        if mode == "native":
            grown = side if longest <= side else _LARGEST_STRIDE * math.ceil(longest / _LARGEST_STRIDE)
            return cls(width, height, grown, (width, height))
        return cls(width, height, side, (max(1, round(width * side / longest)), max(1, round(height * side / longest))))

    def draw(self, pixels: np.ndarray) -> np.ndarray:
        return self.pad(self.scale(pixels))

    def scale(self, pixels: np.ndarray) -> np.ndarray:
        return resize(pixels, *self.scaled)

    def pad(self, scaled: np.ndarray) -> np.ndarray:
        canvas = np.zeros((self.side, self.side, *scaled.shape[2:]), np.uint8)
        self.unpad(canvas)[:] = scaled
        return canvas

    def unpad(self, canvas: np.ndarray) -> np.ndarray:
        (width, height), (left, top) = self.scaled, self._offset[:2]
        return canvas[top : top + height, left : left + width]

    def to_input(self, boxes: np.ndarray) -> np.ndarray:
        return np.hstack([boxes[:, :4] * self._scale + self._offset, boxes[:, 4:]])

    def to_source(self, boxes: np.ndarray) -> np.ndarray:
        """Boxes that lie wholly in the padding are dropped."""
        corners = ((boxes[:, :4] - self._offset) / self._scale).clip(0, [self.width, self.height] * 2)
        return np.hstack([corners, boxes[:, 4:]])[(corners[:, 2:] > corners[:, :2]).all(1)]

    def to_source_maps(self, maps: np.ndarray) -> np.ndarray:
        """From (n, cells, cells) maps of the square to maps of the image alone."""
        size = [math.ceil(side / PIXELS_A_MAP_CELL) for side in self.scaled]
        cell = self.side / maps.shape[-1]
        steps = np.divide(self.scaled, size) / cell
        # OpenCV's coordinates are those of pixels' centres.
        back = np.column_stack([np.diag(steps), self._offset[:2] / cell + steps / 2 - 0.5])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.array([cv2.warpAffine(one, back, size, None, flags, cv2.BORDER_REPLICATE) for one in maps])

    @property
    def _scale(self) -> np.ndarray:
        return np.tile(np.divide(self.scaled, (self.width, self.height)), 2)

    @property
    def _offset(self) -> np.ndarray:
        return np.tile((self.side - np.array(self.scaled)) // 2, 2)
