"""`report.html`: one file with no outside assets, and no image, file name or id of any patient."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2
from matplotlib.figure import Figure

from gbray.report.summary import Summary, show

Curves = Sequence[tuple[str, Sequence[Mapping[str, float]]]]
"""A chain's stages by name, each with its figures for every epoch."""


@dataclass(frozen=True)
class Evidence:
    counts: Mapping[str, Mapping[str, int]]
    """Images by side and label, in the first split."""
    curves: Mapping[str, Curves]
    """By arm."""


def render(summary: Summary, evidence: Evidence) -> str:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("gbray.report", "."), autoescape=True)
    plots = {
        f"Training of '{arm}'": _training(curves) for arm, curves in evidence.curves.items() if _has_epochs(curves)
    }
    pictures = {title: _as_data_url(figure) for title, figure in plots.items()}
    return pages.get_template("page.html").render(summary=summary, evidence=evidence, pictures=pictures, show=show)


def _has_epochs(curves: Curves) -> bool:
    return any(points for _, points in curves)


def _training(curves: Curves) -> Figure:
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
    return figure


def _as_data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
