"""What each metric means. Intervals, comparisons and reports ask here, and never go by a metric's name."""

from dataclasses import dataclass
from typing import Literal

Denominator = Literal[
    "patients", "cases", "controls", "cases and calls", "positives", "named positives", "others", "pairs of those"
]
"""A detector's cases have any lesion, and its positives one of the positive class. Elsewhere they are the same.

With three classes or more both are of the rarest class, and only the named positives are of the positive one.
"""

PREFIXES = {"image": "", "clip": "clip_", "patient": "patient_"}
"""Of a metric's name, by the level at which it counts."""


@dataclass(frozen=True)
class Metric:
    words: str
    denominator: Denominator
    """What it rests on, which says how certain it can be."""
    unit: Literal["share", "per image", "length", "agreement"] = "share"
    higher_is_better: bool = True
    has_tolerance: bool = False
    """Whether it allows a distance, which is set in millimetres or in pixels."""

    @property
    def depends_on_spacing(self) -> bool:
        return self.unit == "length" or self.has_tolerance


_METRICS = {
    "auc": Metric("area under the ROC curve", "pairs of those"),
    "accuracy": Metric("share of calls that are right", "patients"),
    "precision": Metric("share of findings that are right", "cases"),
    "recall": Metric("share of true findings that are found and named right", "cases"),
    "positive_recall": Metric("recall of the positive class alone", "named positives"),
    "specificity": Metric("share of negatives that are called so", "controls"),
    "sensitivity": Metric("share of positives that are called so", "positives"),
    "positive_specificity": Metric("share of the others that are not called positive", "others"),
    "kappa": Metric("agreement on ordered grades beyond chance, with quadratic weights", "patients", "agreement"),
    "f1": Metric("harmonic mean of precision and recall", "cases and calls"),
    "brier": Metric("squared error of the probabilities", "patients", higher_is_better=False),
    "map50": Metric("mean average precision at an IoU of 0.5", "cases"),
    "map50_95": Metric("mean average precision at IoUs of 0.5 to 0.95", "cases"),
    "froc": Metric("share of lesions found, over six false-alarm rates", "cases"),
    "fp_per_image": Metric("false boxes an image", "patients", "per image", higher_is_better=False),
    "outline_dice": Metric("overlap of the outlines with the true masks", "cases"),
    "dice": Metric("overlap with the true mask, as a mean over the images that have the class", "cases"),
    "iou": Metric("intersection over union, on the same images", "cases"),
    "surface_dice": Metric("share of both outlines that lies close to the other", "cases", has_tolerance=True),
    "hd95": Metric("95th percentile of the distance between the outlines", "cases", "length", higher_is_better=False),
    "diameter_error": Metric("mean error in the largest region's diameter", "cases", "length", higher_is_better=False),
    "false_regions": Metric(
        "mean number of regions found in an image that has none", "controls", "per image", higher_is_better=False
    ),
}


def describe(name: str) -> Metric:
    """It means the same at every level, and `dice/cyst` is the `dice` of one class."""
    return _METRICS[split_level(name)[1].partition("/")[0]]


def split_level(name: str) -> tuple[str, str]:
    """The level, and the name without it."""
    level = next(level for level in reversed(PREFIXES) if name.startswith(PREFIXES[level]))
    return level, name.removeprefix(PREFIXES[level])
