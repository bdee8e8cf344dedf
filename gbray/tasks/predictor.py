"""From images to uncalibrated outputs: preprocessing, a forward pass and postprocessing."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gbray.core.errors import InputError
from gbray.data.dataset import Sample, decode
from gbray.data.pixels.depth import PER_FILE, Scale
from gbray.data.pixels.images import as_pixels
from gbray.data.pixels.masks import check_region_size
from gbray.data.pixels.scans import Scan, read_scan
from gbray.evaluation.familiarity import appearance
from gbray.explain import ExplainOptions, Explanation
from gbray.tasks.outputs import Output

if TYPE_CHECKING:
    from gbray.tasks.ensemble import Ensemble

_BATCH = 32


class Predictor(ABC):
    reads_regions: bool = True
    needs_region: bool = False
    smallest_region: int = 8
    """A region that a caller gives must have the area of a square with this side, in pixels."""
    takes_images: bool = True
    draws_outlines: bool = False
    joins_samples: bool = False
    """Whether `predict_samples` does more than predict each image."""
    frames_a_clip: int | None = None
    """If it judges a clip as a whole: from how many evenly spaced frames."""
    input_key: Hashable
    """Members that agree on it share the work of `preprocess` and `embed`."""
    reads_stored_features = False
    """Whether the first of a sample's `view_features` is what `embed` gives."""

    @abstractmethod
    def preprocess(self, image: np.ndarray, region: np.ndarray | None) -> Any:
        """An image as `read` gives it, with its region of interest, if any, as booleans."""

    def embed(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """The pass through a frozen backbone, if there is one."""
        return inputs

    @abstractmethod
    def forward(self, embedded: Sequence[Any]) -> Sequence[Any]:
        """The member's own network or method: one result for each image."""

    @abstractmethod
    def postprocess(self, result: Any, image: np.ndarray) -> Output: ...

    @abstractmethod
    def explain(
        self, image: np.ndarray, region: np.ndarray | None, output: Any, options: ExplainOptions, whole: "Ensemble"
    ) -> list[Explanation]:
        """Of the calibrated `output` on this image, which comes from the `whole` that this predictor leads."""

    def predict(self, images: Sequence[np.ndarray], regions: Sequence[np.ndarray | None]) -> list[Output]:
        for region in regions:
            self.check_region(region)
        inputs = [self.preprocess(image, region) for image, region in zip(images, regions, strict=True)]
        results = self.forward(self.embed(inputs))
        return [self.postprocess(result, image) for result, image in zip(results, images, strict=True)]

    def predict_clip(self, images: Sequence[np.ndarray], regions: Sequence[np.ndarray | None]) -> Output:
        outputs = self.predict(images, regions)
        return outputs[0].of_clip(outputs)[0]

    def predict_samples(self, samples: Sequence[Sample]) -> list[Output]:
        outputs: list[Output] = []
        for start in range(0, len(samples), _BATCH):
            batch = samples[start : start + _BATCH]
            images = list(decode(batch))
            if self.reads_stored_features and batch[0].view_features:
                results = self.forward([sample.view_features[0] for sample in batch])
                outputs += map(self.postprocess, results, images)
                continue
            pairs = zip(batch, images, strict=True)
            regions = [sample.region(image.shape) if self.reads_regions else None for sample, image in pairs]
            outputs += self.predict(images, regions)
        return outputs

    def read(self, given: bytes | np.ndarray, scale: Scale = PER_FILE) -> Scan:
        """A file's content or a caller's array, with frames in the form that `predict` takes."""
        return read_scan(given, scale) if isinstance(given, bytes) else Scan.of(as_pixels(given, scale))

    def check_region(self, region: np.ndarray | None) -> None:
        if self.needs_region and region is None:
            raise InputError("this model was trained on regions of interest, so it needs one: give a mask")

    def check_size_of(self, region: np.ndarray) -> None:
        if self.reads_regions:
            check_region_size(region, self.smallest_region)

    def appearance(self, image: np.ndarray) -> np.ndarray:
        """The numbers by which an unfamiliar input is told."""
        return appearance(image)

    def appearances(self, samples: Sequence[Sample]) -> np.ndarray:
        return np.array([self.appearance(image) for image in decode(samples)])
