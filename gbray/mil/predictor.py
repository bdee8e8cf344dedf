"""A fitted MIL model: features, scaling and PCA, and the method."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from pydantic import Field
from scipy.spatial.distance import cdist

from gbray.core.errors import InputError
from gbray.core.options import parse
from gbray.data.dataset import Sample
from gbray.data.pixels.depth import PER_FILE, Scale
from gbray.data.pixels.scans import Scan
from gbray.explain import ExplainOptions, Explanation
from gbray.mil.explaining import explain_frames, explain_patches
from gbray.mil.instances import BagMaker
from gbray.mil.methods import make_method
from gbray.mil.params import PIXELS, TABLE, Bag, Instances
from gbray.mil.reduction import BagReducer
from gbray.mil.tables import read_bag
from gbray.tasks.classes import Classes
from gbray.tasks.ensemble import Ensemble
from gbray.tasks.outputs import Labels, Output
from gbray.tasks.predictor import Predictor
from gbray.tasks.weights import Weights, part

REDUCER, METHOD = "reducer.", "method."


class Settings(Instances):
    variance: float | None
    needs_region: bool
    bag: Bag
    frames: int | None = Field(None, ge=1)
    """With clips as bags: the most that a training clip had."""
    method: str
    method_params: dict[str, Any]


class BagPredictor(Predictor):
    joins_samples = True

    def __init__(self, classes: Classes, weights: Weights) -> None:
        settings = self.settings = parse(Settings, weights.settings, "settings")
        self.classes, self.maker = classes, BagMaker(settings, weights.arrays, weights.backbone)
        self.reducer = BagReducer(settings.variance).from_arrays(part(weights.arrays, REDUCER))
        self.method = make_method(settings.method, **settings.method_params).from_arrays(part(weights.arrays, METHOD))
        self.takes_images = settings.features != TABLE
        self.needs_region = settings.needs_region
        if settings.instance == "patch":
            self.smallest_region = settings.patch_size
        self.frames_a_clip = settings.frames
        cutting = settings.instance, settings.patch_size, settings.overlap
        self.input_key = settings.features, cutting, id(weights.backbone)

    def read(self, given: bytes | np.ndarray, scale: Scale = PER_FILE) -> Scan:
        """A model fitted on a table takes one bag: an array, or CSV, with a row of features for each instance."""
        if self.takes_images:
            return super().read(given, scale)
        try:
            rows = read_bag(given) if isinstance(given, bytes) else given
            return Scan.of(np.atleast_2d(rows).astype(np.float32))
        except (ValueError, InputError):
            raise InputError("this model takes a bag of feature vectors: CSV of numbers, a row an instance") from None

    def appearance(self, image: np.ndarray) -> np.ndarray:
        return super().appearance(image) if self.takes_images else image.mean(0, np.float64)

    def appearances(self, samples: Sequence[Sample]) -> np.ndarray:
        if self.takes_images:
            return super().appearances(samples)
        return np.array([self.appearance(bag) for bag in self.maker.bags_of(samples)])

    def preprocess(self, image: np.ndarray, region: np.ndarray | None) -> np.ndarray:
        return self.maker.patches(image, region) if self.takes_images else image

    def embed(self, inputs: Sequence[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each bag's instances, and their features as far as nothing fitted goes into them."""
        is_given = self.settings.features in (PIXELS, TABLE)
        return [(instances, instances if is_given else self.maker.fold_free(instances)) for instances in inputs]

    def forward(self, embedded: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
        return self._probabilities([self.maker.bag(*pair) for pair in embedded])

    def postprocess(self, result: np.ndarray, image: np.ndarray) -> Labels:
        return Labels(self.classes, result)

    def explain(
        self, image: np.ndarray, region: np.ndarray | None, output: Labels, options: ExplainOptions, whole: Ensemble
    ) -> list[Explanation]:
        """The patches are this member's. Each of another member's goes with the one that lies nearest to it."""
        if not self.takes_images:
            raise InputError("this model takes feature vectors, so there is no image to draw a map on")
        label, members = options.label or output.label, cast(Sequence[BagPredictor], whole.members)
        if any(member.settings.instance == "frame" for member in members):
            return [explain_frames(label, image.shape)]
        corners = self.maker.corners(image, region)
        centres = corners + self.settings.patch_size / 2
        embedded = {key: one.embed([one.preprocess(image, region)])[0] for key, one in whole.by_input.items()}
        bags, nearest, scores = list[np.ndarray](), [], np.zeros(len(corners))
        for member, share in zip(members, whole.shares, strict=True):
            bags += member._reduced([member.maker.bag(*embedded[member.input_key])])
            distances = cdist(member.maker.corners(image, region) + member.settings.patch_size / 2, centres)
            nearest.append(distances.argmin(1))
            scores += share * member.method.instance_scores(bags[-1:])[0][distances.argmin(0)]

        def log_odds(kept: list[np.ndarray]) -> np.ndarray:
            each = [
                member.method.predict_proba([bag[rows[own]] if rows[own].any() else bag for rows in kept])
                for member, bag, own in zip(members, bags, nearest, strict=True)
            ]
            outputs = (Labels(self.classes, row) for row in np.average(each, 0, whole.shares))
            return np.array([one.calibrated(output.calibration).log_odds(label) for one in outputs])

        boxes = np.hstack([corners, corners + self.settings.patch_size])
        inside = np.ones(image.shape[:2], bool) if region is None else region
        sign = 1 if label == self.classes.positive else -1
        return [explain_patches(label, boxes, sign * scores, inside, log_odds, options.regions)]

    def predict_clip(self, images: Sequence[np.ndarray], regions: Sequence[np.ndarray | None]) -> Output:
        if self.settings.bag != "clip":
            return super().predict_clip(images, regions)
        bag = np.concatenate([self.maker.bag(self.maker.patches(*pair)) for pair in zip(images, regions, strict=True)])
        return Labels(self.classes, self._probabilities([bag])[0])

    def predict_samples(self, samples: Sequence[Sample]) -> list[Output]:
        """Uses the features that the samples carry. Where a bag has several images, each gets its output."""
        if not samples:
            return []
        members = bag_members(samples, self.settings.bag)
        probabilities = self._probabilities(joined(self.maker.bags_of(samples), members))
        by_row = {row: own for rows, own in zip(members, probabilities, strict=True) for row in rows}
        return [Labels(self.classes, by_row[row]) for row in range(len(samples))]

    def _reduced(self, bags: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        return bags if self.settings.features == PIXELS else self.reducer.transform(bags)

    def _probabilities(self, bags: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(self.method.predict_proba(self._reduced(bags)))


def bag_members(samples: Sequence[Sample], bag: str) -> list[list[int]]:
    """The positions of each bag's samples."""
    members: dict[object, list[int]] = defaultdict(list)
    for row, sample in enumerate(samples):
        owners = {"image": row, "clip": (sample.patient, sample.clip or row), "patient": sample.patient}
        members[owners[bag]].append(row)
    return list(members.values())


def joined(bags: Sequence[np.ndarray], members: Sequence[Sequence[int]]) -> list[np.ndarray]:
    return [np.concatenate([bags[row] for row in rows]) for rows in members]
