"""A segmenter's figures in plain words."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from gbray.tasks.readings import Reading, counted, share_of


class Counts(NamedTuple):
    """Of one class."""

    present: int
    missed: int
    """Those of them in which nothing of the class is found."""
    measured: int
    """The images in which a found region touches the largest true one."""
    false: list[int]
    """The regions found in each image that lacks the class."""


def mask_readings(counts: Mapping[str, Counts], unit: str) -> dict[str, Reading]:
    each = {name: _of_class(name, own, unit) for name, own in counts.items()}
    first = next(iter(each.values()))
    if len(each) == 1:
        return first
    mean = f"the mean over those of the {len(each)} classes that have this figure below"
    means = {metric: Reading("All classes", one.title, mean, is_class_mean=True) for metric, one in first.items()}
    return means | {
        f"{metric}/{name}": replace(one, is_key=False) for name in each for metric, one in each[name].items()
    }


def _of_class(name: str, counts: Counts, unit: str) -> dict[str, Reading]:
    images, empty = counted(counts.present, "image"), len(counts.false)
    wrong = share_of(sum(map(bool, counts.false)), empty, "image")
    distance = f"the distance that 95% of each outline keeps to the other, as a mean over {images}"
    if counts.missed:
        distance += f"; nothing was found in {counts.missed:,} of them, where the image's diagonal counts"
    said = {
        "dice": ("Dice", f"the overlap with the true mask, from 0 to 1, as a mean over {images} that have one"),
        "iou": ("IoU", f"the overlap as a share of what either mask covers, on the same {images}"),
        "surface_dice": ("Surface Dice", f"the share of both outlines that lies close to the other, on {images}"),
        "hd95": (f"HD95, in {unit}", distance),
        "diameter_error": (
            f"Diameter error, in {unit}",
            f"the mean error of the largest region, on the {counted(counts.measured, 'image')} where it was found",
        ),
        "false_regions": (
            "False regions an image",
            f"{wrong} without a true region got a false one, {sum(counts.false)} in all",
        ),
    }
    return {
        metric: Reading(f"Outlines of '{name}'", *text, is_key=metric == "false_regions")
        for metric, text in said.items()
    }
