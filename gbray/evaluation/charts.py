"""Curves as numbers, for the report to draw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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
    kind: Literal["roc", "precision", "froc", "reliability", "sizes", "differences"]


def mean_chart(charts: Sequence[Chart], sizes: Sequence[int]) -> Chart:
    """Several models' curves, averaged at each x. Their scores do not compare, so they cannot be pooled."""
    if len(charts) == 1:
        return charts[0]
    lines = {}
    for name in dict.fromkeys(name for chart in charts for name in chart.lines):
        own = [(chart.lines[name], size) for chart, size in zip(charts, sizes, strict=True) if name in chart.lines]
        corners = np.unique(np.concatenate([x for (x, _), _ in own]))
        # Just before and after each corner, so that steps stay steps.
        grid = np.column_stack([corners - 1e-9, corners + 1e-9]).ravel()
        heights = [_heights(line, grid, charts[0].kind) for line, _ in own]
        lines[name] = corners.repeat(2), np.average(heights, 0, [size for _, size in own])
    return replace(charts[0], lines=lines)


def _heights(line: Line, grid: np.ndarray, kind: str) -> np.ndarray:
    x, y = line
    if kind == "precision":
        return np.append(y, 0)[np.searchsorted(x, grid)]
    if kind == "froc":
        return np.append(0, y)[np.searchsorted(x, grid)]
    return np.interp(grid, x, y)


def roc_line(actual: np.ndarray, scores: np.ndarray) -> Line:
    from sklearn.metrics import roc_curve

    false, true, _ = roc_curve(actual, scores, drop_intermediate=False)
    return false, true


def precision_line(hits: np.ndarray, lesions: int) -> Line:
    """From whether each box is a hit, best first: recall, and the best precision at that recall or more."""
    found = hits.cumsum()
    precision = np.maximum.accumulate((found / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return np.append(0, ratio(found, np.array(lesions), 0)), np.append(precision[:1].sum(), precision)


def share_reaching(values: np.ndarray) -> Line:
    """For each value, the share of all that reach it."""
    ordered = np.sort(values)
    return np.append(0, ordered), np.append(1, 1 - np.arange(len(ordered)) / len(ordered))


def size_charts(size: str, unit: str, pairs: dict[str, Line]) -> list[Chart]:
    """From true and measured sizes by class: one against the other, and Bland and Altman's plot."""
    differences = {name: ((true + found) / 2, found - true) for name, (true, found) in pairs.items()}
    return [
        Chart(f"Measured {size}", f"true ({unit})", f"measured ({unit})", pairs, "sizes"),
        Chart(f"Error in {size}", f"mean of both ({unit})", f"measured less true ({unit})", differences, "differences"),
    ]


def limits_of_agreement(differences: np.ndarray) -> tuple[float, float, float]:
    """The mean, between the limits that hold 95% of normally distributed differences. It takes two or more."""
    mean, reach = float(differences.mean()), 1.96 * float(differences.std(ddof=1))
    return mean - reach, mean, mean + reach


def reliability_chart(events: dict[str, tuple[np.ndarray, np.ndarray]]) -> Chart:
    """From each event's probabilities and whether it happened, in bins of equal counts."""
    from sklearn.calibration import calibration_curve

    lines = {}
    for name, (probabilities, happened) in events.items():
        bins = int(np.clip(len(happened) // _FEWEST_A_BIN, 1, _MOST_BINS))
        seen, said = calibration_curve(happened, probabilities, pos_label=True, n_bins=bins, strategy="quantile")
        lines[name] = said, seen
    return Chart("Reliability", "predicted probability", "observed share", lines, "reliability")
