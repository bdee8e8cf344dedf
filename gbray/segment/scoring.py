"""A segmenter's regions against the true masks. docs/segmenter.md defines the metrics and their empty cases."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import cv2
import numpy as np

from gbray.core.errors import InputError
from gbray.data.dataset import DataError, Dataset, Problem, Sample
from gbray.data.pixels.images import resize
from gbray.data.pixels.viewport import Unit
from gbray.evaluation import Metrics, mean_of_defined, weighted_mean
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.chance import Chance, chance_dice
from gbray.evaluation.charts import Chart, Line, reliability_chart, share_reaching, size_charts
from gbray.evaluation.segmentation import SURFACE_MILLIMETRES, SURFACE_SHARE, agreement, dice
from gbray.segment.readings import Counts, mask_readings
from gbray.tasks.classes import Classes, choose_positive
from gbray.tasks.outputs import NO_REGION, Masks
from gbray.tasks.outputs.regions import Part, find_parts, union
from gbray.tasks.readings import Reading, clip_readings
from gbray.tasks.scoring import MISSED, Scoring

_METRICS = ("dice", "iou", "surface_dice", "hd95", "diameter_error", "false_regions")
_MOST_CLASSES = 255
_GUESSING_SIDE = 64
_LEAST_CHARTED_PROBABILITY, _CHARTED_STRIDE = 0.02, 4
_BOX_ALONE = "the image has a box, but no mask or polygon to outline it; add one, or use task=detect"


@dataclass(frozen=True)
class _Pair:
    """The truth and the answer for one class in one image."""

    sample: Sample
    name: str
    parts: list[Part]

    @classmethod
    def of(cls, sample: Sample, output: Masks, name: str) -> "_Pair":
        return cls(sample, name, [part for part in output.parts if part.label == name])

    @property
    def is_present(self) -> bool:
        return self.name in MaskScoring.classes_in(self.sample)

    def masks(self) -> tuple[np.ndarray, np.ndarray]:
        true = self.sample.mask_of(self.name)
        return true, union(self.parts, true.shape)

    def dice(self) -> float:
        return dice(*self.masks())

    def cost(self) -> float:
        """What Dice lacks of 1. A false region counts half its score."""
        if not self.is_present:
            return max((part.score for part in self.parts), default=0) / 2
        overlap = self.dice()
        return 1 - overlap if overlap else MISSED

    def figures(self) -> dict[str, float]:
        if not self.is_present:
            return {"false_regions": len(self.parts)}
        (true, found), pixel = self.masks(), self.sample.viewport.seen_pixel
        is_measured = self.sample.viewport.unit == "mm"
        agreed = agreement(true, found, SURFACE_MILLIMETRES / pixel if is_measured else SURFACE_SHARE * max(true.shape))
        figures = agreed._asdict() | {"hd95": agreed.hd95 * pixel}
        if sizes := self.sizes():
            figures["diameter_error"] = abs(sizes["diameter"][1] - sizes["diameter"][0])
        return figures

    def sizes(self) -> dict[str, tuple[float, float]]:
        """Of the largest true region, and of the found one that overlaps it most. Empty if none touches it."""
        true, pixel = self.sample.mask_of(self.name), np.full(2, self.sample.viewport.seen_pixel)
        largest = find_parts(self.name, true, true)[:1]
        wanted = union(largest, true.shape)
        overlaps = [np.count_nonzero(wanted[part.place] & part.inside) for part in self.parts]
        if not any(overlaps):
            return {}
        one, other = largest[0], self.parts[int(np.argmax(overlaps))]
        return {"diameter": (one.diameter(pixel), other.diameter(pixel)), "area": (one.area(pixel), other.area(pixel))}


class MaskScoring(Scoring[Masks]):
    output = Masks
    metric = "dice"
    default_threshold = "A pixel belongs to a region from a score of 0.5."
    calibrates = False

    @classmethod
    def find_classes(cls, dataset: Dataset, positive: str | None) -> Classes:
        counts = Counter(name for sample in dataset.samples for name in cls.classes_in(sample))
        if not any(sample.masks for sample in dataset.samples):
            raise InputError(
                "No image has a mask or a polygon to learn outlines from. Give a manifest with a 'mask' column "
                "(data.columns.mask=... names yours), or put NAME_mask.png beside each NAME.png."
            )
        if boxed := _boxes_alone(dataset.samples):
            raise DataError(boxed)
        if len(counts) > _MOST_CLASSES or NO_REGION in counts:
            raise InputError(f"A segmenter takes up to {_MOST_CLASSES} classes, and none called '{NO_REGION}'.")
        # A study file that another task shares may name a diagnosis, which says nothing of the regions.
        is_diagnosis = positive not in counts and any(one.stratum == positive for one in dataset.samples)
        chosen = choose_positive(counts, None if is_diagnosis else positive)
        return Classes(names=tuple(sorted(counts)), positive=chosen, negative=NO_REGION)

    @classmethod
    def classes_in(cls, sample: Sample) -> set[str]:
        return set(sample.masks or (mark.label for mark in sample.marks))

    def contradictions(self, samples: Sequence[Sample]) -> list[Problem]:
        return _boxes_alone(samples)

    def unit(self, samples: Sequence[Sample]) -> Unit:
        return samples[0].viewport.unit

    def calibrate(self, samples: Sequence[Sample], raw: Sequence[Masks], sensitivity: float | None) -> Calibration:
        return Calibration()

    def chance(self, samples: Sequence[Sample]) -> Chance:
        masks: dict[str, dict[str, list[np.ndarray]]] = defaultdict(dict)
        for sample in samples:
            for name in sorted(self.classes_in(sample)):
                masks[name].setdefault(sample.patient, []).append(_on_grid(sample.mask_of(name)))
        return chance_dice([sample.patient for sample in samples], list(masks.values()))

    def score(self, samples: Sequence[Sample], raw: Sequence[Masks]) -> float:
        return fmean([float(own.mean()) for own in self._dices(samples, raw).values()] or [0])

    def rank(self, samples: Sequence[Sample], raw: Sequence[Masks], weights: np.ndarray) -> Metrics:
        return {}

    def measure(self, samples: Sequence[Sample], outputs: Sequence[Masks], weights: np.ndarray) -> Metrics:
        """Each as a mean over the classes, and with several classes for each one too."""
        by_class: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        for name, pairs in self._pairs(samples, outputs):
            figures = [pair.figures() for pair in pairs]
            for metric in _METRICS:
                by_class[metric][name] = weighted_mean(np.array([one.get(metric, np.nan) for one in figures]), weights)
        metrics = {metric: mean_of_defined(np.array(list(own.values()))) for metric, own in by_class.items()}
        if len(self.classes.names) > 1:
            metrics |= {
                f"{metric}/{name}": by_class[metric][name] for name in self.classes.names for metric in _METRICS
            }
        return metrics | self.clip_metrics(samples, outputs, weights)

    def charts(self, samples: Sequence[Sample], raw: Sequence[Masks]) -> dict[str, Chart]:
        lines = {name: share_reaching(own) for name, own in self._dices(samples, raw).items()}
        return {"dice": Chart("Dice by image", "Dice", "share of images that reach it", lines, "precision")}

    def sizes(self, samples: Sequence[Sample], outputs: Sequence[Masks]) -> dict[str, dict[str, Line]]:
        sizes: dict[str, dict[str, Line]] = defaultdict(dict)
        for name, pairs in self._pairs(samples, outputs):
            matched = [own for own in (pair.sizes() for pair in pairs if pair.is_present) if own]
            for size in matched[0] if matched else ():
                true, found = np.array([own[size] for own in matched]).T
                sizes[size][name] = true, found
        return sizes

    def pooled_charts(self, samples: Sequence[Sample], outputs: Sequence[Masks]) -> list[Chart]:
        sizes = self.sizes(samples, outputs)
        units = {"diameter": self.unit(samples), "area": f"{self.unit(samples)}²"}
        charts = [chart for size, pairs in sizes.items() for chart in size_charts(size, units[size], pairs)]
        return [*self._reliability(samples, outputs), *charts]

    def errors(self, samples: Sequence[Sample], outputs: Sequence[Masks]) -> list[float]:
        costs = np.zeros(len(samples))
        for _, pairs in self._pairs(samples, outputs):
            costs += [pair.cost() for pair in pairs]
        return costs.tolist()

    def readings(self, samples: Sequence[Sample], outputs: Sequence[Masks]) -> dict[str, Reading]:
        counts = {
            name: Counts(
                present=sum(pair.is_present for pair in pairs),
                missed=sum(pair.is_present and not pair.parts for pair in pairs),
                measured=sum(bool(pair.sizes()) for pair in pairs if pair.is_present),
                false=[len(pair.parts) for pair in pairs if not pair.is_present],
            )
            for name, pairs in self._pairs(samples, outputs)
        }
        clips = self.confusion(samples, outputs).get("clip")
        return mask_readings(counts, self.unit(samples)) | (clip_readings(clips, NO_REGION) if clips else {})

    def _pairs(self, samples: Sequence[Sample], outputs: Sequence[Masks]) -> Iterator[tuple[str, list[_Pair]]]:
        for name in self.classes.names:
            yield name, [_Pair.of(sample, output, name) for sample, output in zip(samples, outputs, strict=True)]

    def _dices(self, samples: Sequence[Sample], outputs: Sequence[Masks]) -> dict[str, np.ndarray]:
        """Of the images that have each class."""
        each = {name: [pair.dice() for pair in own if pair.is_present] for name, own in self._pairs(samples, outputs)}
        return {name: np.array(own) for name, own in each.items() if own}

    def _reliability(self, samples: Sequence[Sample], outputs: Sequence[Masks]) -> list[Chart]:
        """Of pixels, without the plain background, which would fill nearly every bin."""
        events = {}
        for kind, name in enumerate(self.classes.names):
            scores, inside = [], []
            for sample, output in zip(samples, outputs, strict=True):
                own = output.values[kind]
                true = cv2.resize(
                    sample.mask_of(name).view(np.uint8), own.shape[::-1], None, 0, 0, cv2.INTER_NEAREST_EXACT
                )
                charted = np.flatnonzero(own >= _LEAST_CHARTED_PROBABILITY)[::_CHARTED_STRIDE]
                scores.append(own.ravel()[charted].clip(0, 1))
                inside.append(true.ravel()[charted] > 0)
            if any(map(len, scores)):
                events[f"pixels of {name}"] = np.concatenate(scores), np.concatenate(inside)
        return [reliability_chart(events)] if events else []


def _boxes_alone(samples: Sequence[Sample]) -> list[Problem]:
    return [Problem(_BOX_ALONE, sample.name) for sample in samples if sample.has_bare_box]


def _on_grid(mask: np.ndarray) -> np.ndarray:
    covered = resize(mask.astype(np.float32), _GUESSING_SIDE, _GUESSING_SIDE)
    return covered >= covered.max() / 2
