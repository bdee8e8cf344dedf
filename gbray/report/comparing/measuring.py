"""Two models' figures on the same draws of patients, and the differences."""

from collections.abc import Sequence
from dataclasses import dataclass

from gbray.data.subgroups import count_patients
from gbray.evaluation.comparisons import Difference, Finding, paired_differences
from gbray.report.comparing.pairing import Side, identity
from gbray.report.comparing.summary import ComparedGroup


@dataclass(frozen=True)
class Measured:
    figures: ComparedGroup
    findings: dict[str, Finding]


def measure_pair(a: Side, b: Side, indices: Sequence[int]) -> Measured:
    scorers = a.scorer(indices), b.scorer(indices)
    metrics, own = [], []
    for side, scorer in zip((a, b), scorers, strict=True):
        (measured,) = scorer.by_seed([side.cases[index] for index in indices]).values()
        metrics.append(measured)
        own.append(scorer.resampling.summarise([measured]))
    gaps = paired_differences(scorers[0].resampling, metrics[0], metrics[1])
    if identity(a.model) == identity(b.model):
        # No other patients could tell them apart, so the interval has no width.
        gaps = dict.fromkeys(gaps, Difference(0.0, 0.0, 0.0, "no clear difference"))
    difference = {name: {"value": gap.value, "low": gap.low, "high": gap.high} for name, gap in gaps.items()}
    figures = ComparedGroup(len(indices), count_patients(a.dataset, indices), own[0], own[1], difference)
    return Measured(figures, {name: gap.finding for name, gap in gaps.items()})
