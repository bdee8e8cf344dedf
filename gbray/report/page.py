"""`report.html`: one file with no outside assets, and no image, file name or id of any patient."""

import base64
import io
from collections.abc import Mapping
from dataclasses import dataclass

import jinja2
from matplotlib.figure import Figure

from gbray.contract import Classes
from gbray.evaluation.classification import Calls
from gbray.report.plots import Curves, confusion_plot, roc_plot, training_plot
from gbray.report.summary import Summary, show


@dataclass(frozen=True)
class Evidence:
    counts: Mapping[str, Mapping[str, int]]
    """Images by side and label, in the first split."""
    curves: Mapping[str, Curves]
    """By arm."""
    classes: Classes
    headline: Mapping[str, Calls]
    """A classifier's test calls, by level."""
    arms: Mapping[str, Calls]


def render(summary: Summary, evidence: Evidence) -> str:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("gbray.report", "."), autoescape=True)
    plots = {}
    if evidence.headline:
        plots["Confusion matrices"] = confusion_plot(evidence.headline, evidence.classes)
        plots["ROC curves"] = roc_plot(evidence.headline, evidence.arms, evidence.classes)
    for arm, curves in evidence.curves.items():
        # A GAN's losses have a scale of their own, so they get their own plot.
        gans = [(name, points) for name, points in curves if points and "train_loss" not in points[0]]
        others = [(name, points) for name, points in curves if points and "train_loss" in points[0]]
        parts = {f"Training of '{arm}'": others, f"GAN of '{arm}'": gans}
        plots |= {title: training_plot(part) for title, part in parts.items() if part}
    pictures = {title: _as_data_url(figure) for title, figure in plots.items()}
    return pages.get_template("page.html").render(summary=summary, evidence=evidence, pictures=pictures, show=show)


def _as_data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
