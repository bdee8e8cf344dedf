"""Two models' figures on the same draws of patients, and the differences."""

from collections.abc import Sequence
from dataclasses import dataclass

from gbray.data.subgroups import count_patients
from gbray.evaluation import Metrics
from gbray.evaluation.comparisons import Difference, Finding, paired_differences
from gbray.evaluation.intervals import Resampling
from gbray.report.comparing.pairing import Side, identity
from gbray.report.comparing.summary import ComparedGroup
from gbray.report.summary.figures import Figures


@dataclass(frozen=True)
class Measured:
    figures: ComparedGroup
    findings: dict[str, Finding]


def measure_pair(a: Side, b: Side, indices: Sequence[int]) -> Measured:
    resampling, first, ours = _measure(a, indices)
    if identity(a.model) == identity(b.model):
        # No other patients could tell them apart, so the interval has no width.
        theirs, gaps = ours, dict.fromkeys(ours, Difference(0.0, 0.0, 0.0, "no clear difference"))
    else:
        _, second, theirs = _measure(b, indices)
        gaps = paired_differences(resampling, first, second)
    difference = {name: {"value": gap.value, "low": gap.low, "high": gap.high} for name, gap in gaps.items()}
    figures = ComparedGroup(len(indices), count_patients(a.dataset, indices), ours, theirs, difference)
    return Measured(figures, {name: gap.finding for name, gap in gaps.items()})


def _measure(side: Side, indices: Sequence[int]) -> tuple[Resampling, Metrics, Figures]:
    scorer = side.scorer(indices)
    (metrics,) = scorer.by_seed([side.cases[index] for index in indices]).values()
    return scorer.resampling, metrics, scorer.resampling.summarise([metrics])
