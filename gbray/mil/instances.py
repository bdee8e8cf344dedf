"""From an image and its region to the instances of a bag."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np

from gbray.data.dataset import Sample
from gbray.data.pixels.images import as_rgb
from gbray.mil.features import fixed_features, patch_features
from gbray.mil.params import PAPER, PIXELS, Instances
from gbray.mil.patches import cut_patches, patch_corners

EMBEDDER = "embedder."


class BagMaker:
    def __init__(self, instances: Instances, arrays: Mapping[str, np.ndarray]) -> None:
        self.instances, self.arrays = instances, arrays

    def corners(self, image: np.ndarray, region: np.ndarray | None) -> np.ndarray:
        """Those of the whole image when there is no region."""
        inside = np.ones(image.shape[:2], bool) if region is None else region
        return patch_corners(inside, self.instances.patch_size, self.instances.overlap)

    def patches(self, image: np.ndarray, region: np.ndarray | None) -> np.ndarray:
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
        is_complete = self.instances.features not in (PAPER, PIXELS)
        return [
            one.features if is_complete and one.features is not None else self.bag(self.patches_of(one), one.features)
            for one in samples
        ]

    @cached_property
    def _embedder(self) -> Callable[[np.ndarray], np.ndarray]:
        from gbray.mil.embeddings import Embedder

        return Embedder(self.instances.features, self.instances.patch_size, part(self.arrays, EMBEDDER))


def part(arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def prefixed(arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in arrays.items()}
