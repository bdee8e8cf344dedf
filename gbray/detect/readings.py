"""A detector's figures in plain words."""

from collections.abc import Sequence

import numpy as np

from gbray.detect.diagnosis import Levels
from gbray.evaluation.detection import Matches, of_class
from gbray.tasks.readings import Reading, at_level, counted, diagnosis_readings, share_of

_HEADING = "Boxes: one is right if it has its lesion's class, and an IoU of at least 0.5 with it"


def diagnostic_readings(levels: Levels, positive: str) -> dict[str, Reading]:
    readings: dict[str, Reading] = {}
    for level, (calls, _) in levels.items():
        own = diagnosis_readings(calls.confusion([f"not {positive}", positive]), level, level, positive)
        named = {"auc": own["auc"], "sensitivity": own["sensitivity"], "positive_specificity": own["specificity"]}
        readings |= at_level(named, level)
    return readings


def box_readings(shown: Matches, names: Sequence[str], outlined: int) -> dict[str, Reading]:
    """`outlined` counts the images with a true mask."""
    images, lesions = counted(len(shown.lesions), "image"), counted(int(shown.lesions.sum()), "lesion")
    is_clear = shown.lesions.sum(1) == 0
    quiet = int(np.sum(is_clear & (np.bincount(shown.image, minlength=len(is_clear)) == 0)))
    present = np.count_nonzero(shown.lesions.sum(0))
    classes = f", as a mean over {present} classes" if present > 1 else ""
    said = {
        "map50": ("mAP50", f"the average precision over all thresholds, on {lesions}{classes}"),
        "map50_95": ("mAP50-95", "the same, averaged over IoUs of 0.5 to 0.95"),
        **_counts(shown, "lesion", "box"),
        "f1": ("F1", "the harmonic mean of those two"),
        "fp_per_image": ("Wrong boxes an image", f"{counted(int(np.sum(~shown.hit[:, 0])), 'box')} on {images}"),
        "specificity": (
            "Normal images cleared",
            f"{share_of(quiet, int(is_clear.sum()), 'image')} without a lesion got no box",
        ),
        "froc": ("FROC", f"the share of {lesions} found as any class, as a mean over six rates of false boxes"),
        "brier": ("Brier score", f"the squared error of each class's best score on {images}; 0 is best"),
        "outline_dice": (
            "Dice of the outlines",
            f"the overlap with the true mask, as a mean over {counted(outlined, 'image')}",
        ),
    }
    readings = {name: Reading(_HEADING, *text) for name, text in said.items()}
    for kind, name in enumerate(names):
        own = of_class(shown, kind)
        said = {"map50": ("Average precision", f"over all thresholds, on {counted(int(own.lesions.sum()), 'lesion')}")}
        said |= _counts(own, f"'{name}' lesion", f"'{name}' box")
        readings |= {f"{metric}/{name}": Reading(f"Boxes of '{name}'", *text) for metric, text in said.items()}
    return readings


def _counts(shown: Matches, lesion: str, box: str) -> dict[str, tuple[str, str]]:
    hits = int(shown.hit[:, 0].sum())
    return {
        "recall": ("Lesions found", f"{share_of(hits, int(shown.lesions.sum()), lesion)} got a right box"),
        "precision": ("Right boxes", share_of(hits, len(shown.hit), box)),
    }
