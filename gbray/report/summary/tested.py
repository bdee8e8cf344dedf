"""The part of a summary that a study and an evaluation have in common."""

import json
from dataclasses import asdict, dataclass, field

from gbray.data.pixels.viewport import Unit
from gbray.evaluation.metrics import split_level
from gbray.evaluation.segmentation import SURFACE_MILLIMETRES, SURFACE_SHARE
from gbray.report.subgroups.record import Subgroups
from gbray.report.summary.figures import Figures, percent, show
from gbray.report.summary.regions import RegionRecord
from gbray.tasks.readings import Reading
from gbray.tasks.scoring import Confusion

AT_A_GLANCE = ("precision", "recall", "specificity")
_AS_A_TEST = ("auc", "sensitivity", "positive_specificity")
_UNITS = {
    "mm": f"hd95 and diameter_error are in millimetres, and surface_dice allows {SURFACE_MILLIMETRES:g} mm.",
    "px": "The data states no pixel spacing, so hd95 and diameter_error are in pixels, and surface_dice allows "
    f"{SURFACE_SHARE:.0%} of an image's longer side.",
}


@dataclass(frozen=True)
class Site:
    images: int
    unfamiliar: float | None
    test: Figures


@dataclass(frozen=True)
class SizeError:
    """Measured less true sizes: their mean, and the limits of agreement."""

    size: str
    """`diameter` or `area`."""
    label: str
    images: int
    low: float
    mean: float
    high: float

    def in_words(self, unit: str) -> str:
        return (
            f"On {self.images} images, the measured diameter of '{self.label}' is {abs(self.mean):.1f} {unit} too "
            f"{'small' if self.mean < 0 else 'large'} on average, with limits of agreement from {self.low:+.1f} to "
            f"{self.high:+.1f} {unit}."
        )


@dataclass(frozen=True, repr=False)
class Tested:
    name: str
    task: str
    out: str
    metric: str
    positive: str
    split_by: str
    """`patient` or `image`."""
    test: Figures
    confusion: Confusion
    unfamiliar: float | None
    """The share of the test images that is flagged."""
    sites: dict[str, Site]
    remarks: list[str] = field(default_factory=list, kw_only=True)
    """Why figures are missing, or mean less than they seem to."""
    unit: Unit | None = field(default=None, kw_only=True)
    """Of the figures that are lengths."""
    readings: dict[str, Reading] = field(default_factory=dict, kw_only=True)
    """The figures in words. Their counts are summed over any seeds."""
    size_errors: list[SizeError] = field(default_factory=list, kw_only=True)
    region: RegionRecord | None = field(default=None, kw_only=True)
    """If the model finds its own region of interest."""
    subgroups: Subgroups = field(default_factory=dict, kw_only=True)
    """With the groups that must stay in `--out`."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of '{self.name}': {self.verdict}>"

    @property
    def verdict(self) -> str:
        raise NotImplementedError

    @property
    def score(self) -> str:
        figure, reading = self.test.get(self.metric), self.readings.get(self.metric)
        mean = ", as a mean over the classes" if reading and reading.is_class_mean else ""
        return f"{self.metric} {show(figure)}{mean}" if figure else f"no {self.metric}, as each test set lacks a class"

    @property
    def about_figures(self) -> list[str]:
        """What a reader must know to take the figures for what they are."""
        if self.unit:
            diameters = [one.in_words(self.unit) for one in self.size_errors if one.size == "diameter"]
            return [_UNITS[self.unit], *diameters]
        return [self.region.in_words(self.metric)] if self.region else []

    def to_json(self) -> str:
        return json.dumps({"verdict": self.verdict} | asdict(self), indent=1)

    @property
    def key_counts(self) -> list[str]:
        return [f"{one.title}: {one.words}." for name, one in self.readings.items() if one.is_key and name in self.test]

    @property
    def has_one_image_a_patient(self) -> bool:
        """Figures by patient then repeat those by image."""
        pairs = [(name, split_level(name)[1]) for name in self.test if split_level(name)[0] == "patient"]
        return bool(pairs) and all(self.test[name] == self.test.get(plain) for name, plain in pairs)

    def figures_in_words(self) -> dict[str, dict[str, Reading]]:
        """By heading and metric, those that were measured."""
        groups: dict[str, dict[str, Reading]] = {}
        for name, reading in self.readings.items():
            if name in self.test and not (split_level(name)[0] == "patient" and self.has_one_image_a_patient):
                groups.setdefault(reading.heading, {})[name] = reading
        return groups

    def heading_of(self, metric: str) -> str:
        """For a column."""
        reading = self.readings.get(metric)
        return f"mean {metric}" if reading and reading.is_class_mean else metric

    def _at_a_glance(self, *more: str) -> list[str]:
        usual = _AS_A_TEST if "sensitivity" in self.test else AT_A_GLANCE
        return [name for name in dict.fromkeys((self.metric, *more, *usual)) if name in self.test]

    def site_table(self) -> list[list[str]]:
        names = self._at_a_glance()
        return [["site", "images", "unfamiliar", *map(self.heading_of, names)]] + [
            [title, str(site.images), percent(site.unfamiliar), *(show(site.test.get(name), "") for name in names)]
            for title, site in self.sites.items()
        ]
