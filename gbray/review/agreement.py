"""How often readers agree with the model, and with each other."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gbray.evaluation import weighted_mean
from gbray.evaluation.classification import cohen_kappa
from gbray.evaluation.intervals import Resampling
from gbray.review.opinions import Opinion

ALL_READERS, ANONYMOUS = "(all readers)", "(anonymous)"


@dataclass(frozen=True)
class Agreement:
    first: str
    second: str
    """Another reader, or a version of the model."""
    readings: int
    patients: int
    agreed: int
    share: dict[str, float]
    """`value`, and the 95% interval from `low` to `high`."""
    kappa: dict[str, float] | None
    """Cohen's, of the labels. None where both sides give one and the same label throughout."""


class Observed(NamedTuple):
    opinion: Opinion
    patient: str


class _Pair(NamedTuple):
    patient: str
    agrees: bool
    labels: tuple[str, str] | None


def with_model(observed: Sequence[Observed]) -> list[Agreement]:
    """For each version, of all readers, and of each if there are several."""
    names, agreements = _reader_names(observed), []
    for version in sorted({opinion.reading.version for opinion, _ in observed}):
        by_reader = defaultdict(list)
        for opinion, patient in observed:
            reading = opinion.reading
            if reading.version == version:
                # To disagree without a label is to give another one, which matches no prediction.
                labels = (opinion.label or reading.named_label, reading.prediction) if reading.prediction else None
                by_reader[reading.reader_key].append(_Pair(patient, reading.agree, labels))
        groups = [(names[key], by_reader[key]) for key in sorted(by_reader)]
        if len(groups) > 1:
            groups.insert(0, (ALL_READERS, [pair for _, pairs in groups for pair in pairs]))
        agreements += [_measure(reader, f"version {version}", pairs) for reader, pairs in groups]
    return agreements


def between_readers(observed: Sequence[Observed]) -> list[Agreement]:
    """For each two named readers, on the pictures that both have labelled. A reader's latest label counts."""
    names = _reader_names(observed)
    labels = defaultdict[str, dict[tuple[str, str, int | None], str]](dict)
    for opinion, patient in observed:
        reading = opinion.reading
        if reading.reader and opinion.label:
            labels[reading.reader_key][patient, reading.image_sha256, reading.frame] = opinion.label
    agreements = []
    for first, second in combinations(sorted(labels), 2):
        shared = {key: (label, labels[second][key]) for key, label in labels[first].items() if key in labels[second]}
        pairs = [_Pair(patient, both[0] == both[1], both) for (patient, *_), both in shared.items()]
        if pairs:
            agreements.append(_measure(names[first], names[second], pairs))
    return agreements


def _reader_names(observed: Sequence[Observed]) -> dict[str, str]:
    return {opinion.reading.reader_key: opinion.reading.reader or ANONYMOUS for opinion, _ in observed}


def _measure(first: str, second: str, pairs: Sequence[_Pair]) -> Agreement:
    # Both figures rest on all patients, whatever their class.
    resampling = Resampling([pair.patient for pair in pairs], [""] * len(pairs), positive="")
    agrees = np.array([pair.agrees for pair in pairs], float)
    metrics = {"accuracy": weighted_mean(agrees, resampling.weights)}
    if labelled := {row: pair.labels for row, pair in enumerate(pairs) if pair.labels}:
        ours, theirs = np.array(list(labelled.values())).T
        metrics["kappa"] = cohen_kappa(ours, theirs, resampling.weights[:, list(labelled)])
    figures = resampling.summarise([metrics])
    return Agreement(
        first, second, len(pairs), resampling.patients, int(agrees.sum()), figures["accuracy"], figures.get("kappa")
    )
