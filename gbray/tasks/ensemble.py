"""Several members as one predictor."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from gbray.data.dataset import Sample
from gbray.data.pixels.depth import PER_FILE, Scale
from gbray.data.pixels.scans import Scan
from gbray.explain import ExplainOptions, Explanation
from gbray.tasks.outputs import Output
from gbray.tasks.predictor import Predictor


class Ensemble(Predictor):
    """It gives the mean of its members' outputs. Members with the same inputs share one pass of their backbone."""

    def __init__(self, members: Sequence[Predictor], shares: Sequence[float] | None = None) -> None:
        self.members, self.leader = members, members[0]
        self.shares = np.divide(shares or [1] * len(members), sum(shares or ()) or len(members)).tolist()
        self.takes_images = self.leader.takes_images
        self.reads_regions = any(member.reads_regions for member in members)
        self.needs_region = any(member.needs_region for member in members)
        self.smallest_region = max(member.smallest_region for member in members)
        self.draws_outlines = any(member.draws_outlines for member in members)
        self.frames_a_clip = max(member.frames_a_clip or 0 for member in members) or None
        self.by_input = {member.input_key: member for member in reversed(members)}
        """The first member of each kind of input."""

    def share_of(self, input_key: Hashable) -> float:
        return sum(share for one, share in zip(self.members, self.shares, strict=True) if one.input_key == input_key)

    def preprocess(self, image: np.ndarray, region: np.ndarray | None) -> dict[Hashable, Any]:
        return {key: member.preprocess(image, region) for key, member in self.by_input.items()}

    def forward(self, embedded: Sequence[dict[Hashable, Any]]) -> list[tuple[Any, ...]]:
        shared = {key: member.embed([one[key] for one in embedded]) for key, member in self.by_input.items()}
        return list(zip(*(member.forward(shared[member.input_key]) for member in self.members), strict=True))

    def postprocess(self, result: tuple[Any, ...], image: np.ndarray) -> Output:
        return self._mean([member.postprocess(own, image) for member, own in zip(self.members, result, strict=True)])

    def predict_clip(self, images: Sequence[np.ndarray], regions: Sequence[np.ndarray | None]) -> Output:
        return self._mean([member.predict_clip(images, regions) for member in self.members])

    def predict_samples(self, samples: Sequence[Sample]) -> list[Output]:
        if not self.leader.joins_samples:
            return super().predict_samples(samples)
        each = [member.predict_samples(samples) for member in self.members]
        return [self._mean(outputs) for outputs in zip(*each, strict=True)]

    def explain(
        self, image: np.ndarray, region: np.ndarray | None, output: Output, options: ExplainOptions, whole: "Ensemble"
    ) -> list[Explanation]:
        return self.leader.explain(image, region, output, options, whole)

    def read(self, given: bytes | np.ndarray, scale: Scale = PER_FILE) -> Scan:
        return self.leader.read(given, scale)

    def appearance(self, image: np.ndarray) -> np.ndarray:
        return self.leader.appearance(image)

    def appearances(self, samples: Sequence[Sample]) -> np.ndarray:
        return self.leader.appearances(samples)

    def _mean(self, outputs: Sequence[Output]) -> Output:
        return type(outputs[0]).mean(outputs, self.shares)
