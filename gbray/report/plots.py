"""The report's figures."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from gbray.contract import Classes
from gbray.evaluation import ratio
from gbray.evaluation.classification import Calls

Curves = Sequence[tuple[str, Sequence[Mapping[str, float]]]]
"""A chain's stages by name, each with its figures for every epoch."""


def training_plot(curves: Curves) -> Figure:
    points = [point for _, stage in curves for point in stage]
    names = sorted({name for point in points for name in point if name.startswith(("train_", "val_"))})
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    for axes, is_loss in zip(figure.subplots(1, 2), (True, False), strict=True):
        for name in (name for name in names if name.endswith("loss") == is_loss):
            epochs = [epoch for epoch, point in enumerate(points, 1) if name in point]
            axes.plot(epochs, [points[epoch - 1][name] for epoch in epochs], ".-", label=name.replace("_", " ", 1))
        start = 0.5
        for title, stage in curves if len(curves) > 1 else ():
            axes.axvline(start, color="0.8", linewidth=1)
            axes.text(start, 1.02, title, transform=axes.get_xaxis_transform(), fontsize=8, color="0.4")
            start += len(stage)
        axes.set(xlabel="epoch", ylabel="loss" if is_loss else "score")
        if axes.get_legend_handles_labels()[0]:
            axes.legend(frameon=False, fontsize=8)
        else:
            axes.remove()
    return figure


def roc_plot(levels: Mapping[str, Calls], arms: Mapping[str, Calls], classes: Classes) -> Figure:
    """The headline by level, then the arms by image. With more than two classes, each against the rest."""
    names, positive = classes.names, classes.names.index(classes.positive)
    kinds = [positive] if len(names) == 2 else range(len(names))
    panels = {f"by {level}": {names[kind]: (calls, kind) for kind in kinds} for level, calls in levels.items()}
    if len(arms) > 1:
        panels["arms, by image"] = {arm: (calls, positive) for arm, calls in arms.items()}
    figure = Figure(figsize=(3.4 * len(panels), 3.7), layout="constrained")
    for axes, (title, lines) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        axes.plot([0, 1], [0, 1], color="0.8", linewidth=1)
        for label, (calls, kind) in lines.items():
            axes.plot(*_roc(calls.truth == kind, calls.probabilities[:, kind]), label=_literal(label), linewidth=1.2)
        axes.set(title=title, xlabel="1 - specificity", ylabel="recall", aspect=1)
        axes.legend(frameon=False, fontsize=8 if len(lines) < 8 else 5, loc="lower right")
    return figure


def confusion_plot(levels: Mapping[str, Calls], classes: Classes) -> Figure:
    """Each row as shares of its true class, with the counts."""
    names = [_literal(name) for name in classes.names]
    figure = Figure(figsize=(3.8 * len(levels), 3.2), layout="constrained")
    for axes, (level, calls) in zip(figure.subplots(1, len(levels), squeeze=False)[0], levels.items(), strict=True):
        counts = calls.confusion()
        shares = ratio(counts, counts.sum(1, keepdims=True), 0)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), share in np.ndenumerate(shares):
            colour = "white" if share > 0.6 else "black"
            axes.text(column, row, f"{share:.0%}\n({counts[row, column]})", ha="center", va="center", color=colour)
        axes.set(title=f"by {level}", xlabel="predicted", ylabel="true")
        axes.set_xticks(range(len(names)), names)
        axes.set_yticks(range(len(names)), names)
    return figure


def _roc(actual: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(-scores)
    ends = np.diff(scores[order], append=-np.inf) != 0
    return [np.append(0, side[order].cumsum()[ends] / max(side.sum(), 1)) for side in (~actual, actual)]


def _literal(text: str) -> str:
    """Matplotlib would read text between dollar signs as mathematics."""
    return text.replace("$", r"\$")
