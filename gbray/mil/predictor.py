"""A fitted MIL model: features, scaling and PCA, and the method."""

import io
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from gbray.contract import Classes, Predictor, Verdict, Weights
from gbray.data.dataset import Sample
from gbray.errors import InputError
from gbray.mil.instances import BagMaker, part
from gbray.mil.methods import make_method
from gbray.mil.params import PIXELS, TABLE, Instances
from gbray.mil.reduction import BagReducer
from gbray.options import parse

REDUCER, METHOD = "reducer.", "method."


class Settings(Instances):
    variance: float | None
    needs_region: bool
    bag: Literal["image", "patient"]
    method: str
    method_params: dict[str, Any]


class BagPredictor(Predictor):
    def __init__(self, classes: Classes, weights: Weights) -> None:
        settings = self.settings = parse(Settings, weights.settings, "settings")
        self.classes, self.maker = classes, BagMaker(settings, weights.arrays)
        self.reducer = BagReducer(settings.variance).from_arrays(part(weights.arrays, REDUCER))
        self.method = make_method(settings.method, **settings.method_params).from_arrays(part(weights.arrays, METHOD))

    def read(self, given: bytes | np.ndarray) -> np.ndarray:
        """A model fitted on a table takes one bag: an array, or CSV, with a row of features for each instance."""
        if self.settings.features != TABLE:
            return super().read(given)
        try:
            rows = np.loadtxt(io.BytesIO(given), delimiter=",", ndmin=2) if isinstance(given, bytes) else given
            return rows.astype(np.float32)
        except ValueError:
            raise InputError("this model takes a bag of feature vectors: CSV of numbers, a row an instance") from None

    def predict(self, images: Sequence[np.ndarray], regions: Sequence[np.ndarray | None]) -> list[Verdict]:
        if self.settings.features == TABLE:
            return self._judge(images)
        if self.settings.needs_region and any(region is None for region in regions):
            raise InputError("this model was trained on regions of interest, so it needs one: give a mask (--mask)")
        pairs = zip(images, regions, strict=True)
        return self._judge([self.maker.bag(self.maker.patches(image, region)) for image, region in pairs])

    def predict_samples(self, samples: Sequence[Sample]) -> list[Verdict]:
        """Uses the features that the samples carry. With patients as bags, each image gets its patient's verdict."""
        members = bag_members(samples, self.settings.bag)
        verdicts = self._judge(joined(self.maker.bags_of(samples), members))
        by_row = {row: verdict for rows, verdict in zip(members, verdicts, strict=True) for row in rows}
        return [by_row[row] for row in range(len(samples))]

    def _judge(self, bags: Sequence[np.ndarray]) -> list[Verdict]:
        reduced = bags if self.settings.features == PIXELS else self.reducer.transform(bags)
        return [Verdict.most_likely(self.classes, row) for row in self.method.predict_proba(reduced).tolist()]


def bag_members(samples: Sequence[Sample], bag: str) -> list[list[int]]:
    """The positions of each bag's samples."""
    members = defaultdict(list)
    for row, sample in enumerate(samples):
        members[sample.patient if bag == "patient" else row].append(row)
    return list(members.values())


def joined(bags: Sequence[np.ndarray], members: Sequence[Sequence[int]]) -> list[np.ndarray]:
    return [np.concatenate([bags[row] for row in rows]) for rows in members]
