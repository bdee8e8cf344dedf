"""Crop, scale, equalise, resize: the same in training and in prediction."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from pydantic import Field

from gbray.classify.params import Equalize, FitParams
from gbray.core.options import Options
from gbray.data.dataset import Sample
from gbray.data.pixels.images import as_grey, resize
from gbray.data.pixels.viewport import Window


class Preprocessing(Options):
    crop: bool
    equalize: Equalize
    image_size: int = Field(ge=16, le=2048)
    colour: bool = True

    @classmethod
    def of(cls, params: FitParams) -> "Preprocessing":
        colour = params.colour is not False
        return cls(crop=params.crop, equalize=params.equalize, image_size=params.image_size, colour=colour)

    def window(self, pixels: np.ndarray, region: np.ndarray | None) -> Window:
        if not self.crop or region is None:
            return 0, 0, pixels.shape[1], pixels.shape[0]
        x, y, width, height = cv2.boundingRect(region.astype(np.uint8))
        return x, y, x + width, y + height

    def apply(self, pixels: np.ndarray, region: np.ndarray | None) -> np.ndarray:
        """uint8, square, and grey if `pixels` is or colour is off."""
        x0, y0, x1, y1 = self.window(pixels, region)
        pixels = pixels[y0:y1, x0:x1] if self.colour else as_grey(pixels[y0:y1, x0:x1])
        low, high = int(pixels.min()), int(pixels.max())
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / max(high - low, 1), beta=-255 * low / max(high - low, 1))
        if self.equalize != "none" and pixels.ndim == 2:
            pixels = self._equalized(pixels)
        elif self.equalize != "none":
            luma, *chroma = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb))
            pixels = cv2.cvtColor(cv2.merge([self._equalized(luma), *chroma]), cv2.COLOR_YCrCb2RGB)
        return resize(pixels, self.image_size, self.image_size)

    def apply_to(self, samples: Sequence[Sample]) -> Iterator[np.ndarray]:
        decoded = ((sample, sample.pixels()) for sample in samples)
        return (self.apply(pixels, sample.region(pixels.shape) if self.crop else None) for sample, pixels in decoded)

    def _equalized(self, grey: np.ndarray) -> np.ndarray:
        return cv2.equalizeHist(grey) if self.equalize == "histogram" else cv2.createCLAHE(2.0, (8, 8)).apply(grey)
