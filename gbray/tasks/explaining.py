"""The score that a user is shown, as a subject for Grad-CAM and LIME, for one network or an ensemble of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import cv2
import numpy as np

from gbray.evaluation.calibration import Calibration
from gbray.explain import ExplainOptions, Explanation, normalised
from gbray.explain.regions import Subject, explain
from gbray.tasks.ensemble import Ensemble
from gbray.tasks.networks import NetworkPredictor, Sight
from gbray.tasks.outputs import Target

_PIXELS_A_BATCH = 2**18


@dataclass(frozen=True)
class _Speaker:
    """The first of the members that share an input. It stands for them all in the maps and in LIME's samples."""

    member: NetworkPredictor
    share: float
    sight: Sight
    sketch: Callable[[np.ndarray], Any]


class Explainer:
    def __init__(self, whole: Ensemble, image: np.ndarray, region: np.ndarray | None, calibration: Calibration) -> None:
        self.whole, self.image, self.calibration = whole, image, calibration
        self.speakers = []
        for member in cast(list[NetworkPredictor], whole.by_input.values()):
            sight = member.sight(image, region)
            self.speakers.append(_Speaker(member, whole.share_of(member.input_key), sight, member.sketcher(sight)))
        self.sight = max((speaker.sight for speaker in self.speakers), key=lambda sight: len(sight.picture))

    def explain(self, target: Target, options: ExplainOptions) -> Explanation:
        subject = Subject(
            target.label,
            self.sight.picture,
            self.sight.window,
            target.log_odds,
            measure=lambda masks: np.concatenate([self._measure(batch, target) for batch in _batches(masks)]),
            estimate=lambda masks: np.concatenate([self._estimate(batch, target) for batch in _batches(masks)]),
            grad_cam=lambda: self._grad_cam(target),
        )
        found = explain(subject, options)
        return replace(found, box=target.box, remarks=found.remarks + target.remarks)

    def _measure(self, masks: list[np.ndarray], target: Target) -> list[float]:
        inputs = [
            {one.member.input_key: one.sight.covered(self._mask_for(one, mask)) for one in self.speakers}
            for mask in masks
        ]
        outputs = (self.whole.postprocess(result, self.image) for result in self.whole.forward(inputs))
        return [output.calibrated(self.calibration).log_odds(target.label, target.box) for output in outputs]

    def _estimate(self, masks: list[np.ndarray], target: Target) -> np.ndarray:
        total = np.zeros(len(masks))
        for one in self.speakers:
            sketches = [one.sketch(self._mask_for(one, mask)) for mask in masks]
            total += one.share * one.member.support(sketches, self.image, target)
        return self.calibration.slope * total

    def _grad_cam(self, target: Target) -> np.ndarray:
        total = np.zeros(self.sight.picture.shape[:2], np.float32)
        for one in self.speakers:
            uncovered = one.sketch(np.zeros(one.sight.picture.shape[:2], bool))
            own = normalised(one.member.map_of(one.sight, uncovered, self.image, target))
            total += one.share * _reframed(own.astype(np.float32), one.sight, self.sight)
        return total

    def _mask_for(self, speaker: _Speaker, mask: np.ndarray) -> np.ndarray:
        return _reframed(mask.view(np.uint8), self.sight, speaker.sight).view(bool)


def _batches(masks: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
    size = max(1, _PIXELS_A_BATCH // masks[0].size)
    return (masks[start : start + size] for start in range(0, len(masks), size))


def _reframed(values: np.ndarray, source: Sight, wanted: Sight) -> np.ndarray:
    """From one picture of an image to another, which may have another size and show another part."""
    if source is wanted:
        return values
    matrix = np.linalg.inv(_to_image(wanted)) @ _to_image(source)
    return cv2.warpAffine(values, matrix[:2], wanted.picture.shape[1::-1], flags=cv2.INTER_NEAREST)


def _to_image(sight: Sight) -> np.ndarray:
    """Of the pixels' centres."""
    x0, y0, x1, y1 = sight.window
    across, down = (x1 - x0) / sight.picture.shape[1], (y1 - y0) / sight.picture.shape[0]
    return np.array([[across, 0, x0 + across / 2], [0, down, y0 + down / 2], [0, 0, 1]])
