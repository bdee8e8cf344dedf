"""Curves as numbers, for the report to draw."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gbray.evaluation import ratio

Line = tuple[np.ndarray, np.ndarray]
_MOST_BINS, _FEWEST_A_BIN = 10, 10


@dataclass(frozen=True)
class Chart:
    title: str
    x: str
    y: str
    lines: dict[str, Line]
    kind: Literal["roc", "precision", "froc", "reliability"]


def roc_line(actual: np.ndarray, scores: np.ndarray) -> Line:
    order = np.argsort(-scores)
    ends = np.diff(scores[order], append=-np.inf) != 0
    false, true = (np.append(0, side[order].cumsum()[ends] / max(side.sum(), 1)) for side in (~actual, actual))
    return false, true


def precision_line(hits: np.ndarray, lesions: int) -> Line:
    """From whether each box is a hit, best first: recall, and the best precision at that recall or more."""
    found = hits.cumsum()
    precision = np.maximum.accumulate((found / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return np.append(0, ratio(found, np.array(lesions), 0)), np.append(precision[:1].sum(), precision)


def reliability_chart(events: dict[str, tuple[np.ndarray, np.ndarray]]) -> Chart:
    """From each event's probabilities and whether it happened, in bins of equal counts."""
    lines = {}
    for name, (probabilities, happened) in events.items():
        bins = np.array_split(np.argsort(probabilities), np.clip(len(happened) // _FEWEST_A_BIN, 1, _MOST_BINS))
        said, seen = (np.array([values[rows].mean() for rows in bins]) for values in (probabilities, happened))
        lines[name] = said, seen
    return Chart("Reliability", "predicted probability", "observed share", lines, "reliability")
