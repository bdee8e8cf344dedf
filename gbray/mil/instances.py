"""From an image and its region to the instances of a bag."""

from collections.abc import Callable, Sequence
from functools import cached_property

import cv2
import numpy as np

from gbray.core.errors import InputError
from gbray.data.dataset import Sample
from gbray.data.pixels.images import as_rgb, resize
from gbray.mil.features import fixed_features, patch_features
from gbray.mil.params import PAPER, PIXELS, Instances
from gbray.mil.patches import cut_patches, patch_corners
from gbray.tasks.weights import Arrays, Weights


class BagMaker:
    def __init__(self, instances: Instances, arrays: Arrays, backbone: Weights | None = None) -> None:
        self.instances, self.arrays, self.backbone = instances, arrays, backbone

    def corners(self, image: np.ndarray, region: np.ndarray | None) -> np.ndarray:
        """Those of the whole image when there is no region."""
        inside = np.ones(image.shape[:2], bool) if region is None else region
        return patch_corners(inside, self.instances.patch_size, self.instances.overlap)

    def patches(self, image: np.ndarray, region: np.ndarray | None) -> np.ndarray:
        if self.instances.instance == "frame":
            if region is not None:
                x, y, width, height = cv2.boundingRect(region.astype(np.uint8))
                image = image[y : y + height, x : x + width]
            return resize(as_rgb(image), self.instances.patch_size, self.instances.patch_size)[None]
        return cut_patches(as_rgb(image), self.corners(image, region), self.instances.patch_size)

    def patches_of(self, sample: Sample) -> np.ndarray:
        image = sample.pixels()
        return self.patches(image, sample.region(image.shape))

    def fold_free(self, patches: np.ndarray) -> np.ndarray:
        """The features that nothing fitted goes into, and that all folds therefore share."""
        return fixed_features(patches) if self.instances.features == PAPER else self._embedder(patches)

    def bag(self, patches: np.ndarray, fold_free: np.ndarray | None = None) -> np.ndarray:
        if self.instances.features == PIXELS:
            return patches
        if self.instances.features == PAPER:
            return patch_features(patches, self.arrays["palette"], fold_free)
        return self.fold_free(patches) if fold_free is None else fold_free

    def bags_of(self, samples: Sequence[Sample]) -> list[np.ndarray]:
        """From the features that the samples carry, as far as they do."""
        return [self._bag_of(sample) for sample in samples]

    def _bag_of(self, sample: Sample) -> np.ndarray:
        known = sample.view_features[0] if sample.view_features else sample.features
        if known is None or self.instances.features == PAPER:
            return self.bag(self.patches_of(sample), known)
        return known

    @cached_property
    def _embedder(self) -> Callable[[np.ndarray], np.ndarray]:
        from gbray.mil.embeddings import Embedder

        if self.backbone is None:
            raise InputError("this model lacks the network that embeds its patches")
        return Embedder(self.instances.features, self.instances.patch_size, self.backbone.arrays)
