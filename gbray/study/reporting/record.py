"""What a study did, read from its finished stages. The methods and the model card are written from this alone."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gbray.data.audit.copies import CONFLICT
from gbray.data.dataset import Sample
from gbray.study.planning.chains import Chain
from gbray.study.reporting.results import Results


@dataclass(frozen=True)
class Size:
    images: int
    patients: int | None

    @classmethod
    def of(cls, samples: Sequence[Sample], has_patients: bool) -> "Size":
        return cls(len(samples), len({sample.patient for sample in samples}) if has_patients else None)


@dataclass(frozen=True)
class Search:
    """Of one arm. With several splits, each count is a sum over them."""

    arm: str
    searched: list[str]
    at_random: int
    by_tpe: int
    stopped: int
    failed: int


@dataclass(frozen=True)
class Training:
    """One stage of one of the final model's members."""

    recipe: str
    stage: str
    epochs: int
    kept: int
    chosen: dict[str, object]
    """Its other choices on validation."""


@dataclass(frozen=True)
class Threshold:
    """One that was asked to reach a sensitivity."""

    asked: float
    cases: int
    noun: str
    reached: float
    """On those held-out cases."""

    @property
    def is_supported(self) -> bool:
        """A new case lies above the lowest of n scores n times in n + 1."""
        return self.cases / (self.cases + 1) >= self.asked - 1e-9


@dataclass(frozen=True)
class Record:
    data: Size
    labels: dict[str, int]
    conflicting: int
    """Images that were left out, as a copy has another label."""
    never_tested: int
    """Images whose patients an earlier model knows."""
    never_trained: int
    """Images without a region of interest."""
    sides: dict[str, Size]
    """Empty with several splits."""
    searches: list[Search]
    trainings: list[Training]
    events: list[str]
    threshold: Threshold | None

    @classmethod
    def of(cls, results: Results) -> "Record":
        inputs, dataset, members = results.inputs, results.dataset, list(results.outcome.winner.members)
        first, is_one_split = inputs.splits[0], len(inputs.splits) == 1
        sides = {"training": first.train, "validation": first.val, "testing": first.test} if is_one_split else {}
        events = (event for chain in members for event in results.study.trainer.events(chain.val))
        return cls(
            data=Size.of(dataset.samples, dataset.has_patients),
            labels=dict(sorted(Counter(sample.label for sample in dataset.samples).items())),
            conflicting=sum(remark.cause == CONFLICT for remark in dataset.remarks),
            never_tested=len(inputs.seen),
            never_trained=len(dataset.samples) - len(inputs.trainable),
            sides={side: Size.of(dataset.take(own), dataset.has_patients) for side, own in sides.items() if own},
            searches=[] if inputs.recipes else [_search(results, arm) for arm in results.study.arms],
            trainings=[training for chain in members for training in _trainings(chain)],
            events=list(dict.fromkeys(events)),
            threshold=_threshold(results),
        )


def _search(results: Results, arm: str) -> Search:
    """A trial is tried on its split's first seed. The sampler draws its first cohort at random."""
    chains = [chain for chain in results.plan.chains if chain.arm == arm and chain.split.test and chain.searched]
    trials = [chain for chain in chains if chain.seed == chain.split.seeds[0]]
    by_tpe, states = sum(one.trial >= results.study.cohort for one in trials), Counter(one.state for one in trials)
    searched = list(trials[0].searched) if trials else []
    return Search(arm, searched, len(trials) - by_tpe, by_tpe, states["dropped"], states["failed"])


def _trainings(chain: Chain) -> list[Training]:
    trainings = []
    for stage, record in zip(chain.stages, chain.records, strict=True):
        chosen = dict(record.settled)
        kept = chosen.pop("epochs", len(record.curves))
        if not stage.step.prepares:
            trainings.append(Training(chain.arm, stage.step.name, len(record.curves), kept, chosen))
    return trainings


def _threshold(results: Results) -> Threshold | None:
    if not (asked := results.study.sensitivity):
        return None
    samples, raw = results.held_out(results.outcome.winner)
    figures = results.scoring.validate(samples, raw, results.winner.card.calibration)
    # A refit is calibrated on its folds' outputs, among which an image may come several times.
    cases, noun = results.scoring.threshold_cases(list(dict.fromkeys(samples)))
    return Threshold(asked, cases, noun, figures.get("positive_recall", figures.get("recall", math.nan)))
