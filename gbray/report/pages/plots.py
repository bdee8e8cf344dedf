"""The report's figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullFormatter

from gbray.evaluation import ratio
from gbray.evaluation.charts import Chart, limits_of_agreement
from gbray.evaluation.detection import FROC_RATES
from gbray.report.summary.study import Arm
from gbray.tasks.scoring import Confusion

Curves = Sequence[tuple[str, Sequence[Mapping[str, float]]]]
"""A chain's stages by name, each with its figures for every epoch."""

_PANEL = 3.3
_COLUMNS = 3
_OUTCOMES = {"finished": "o", "dropped": "x"}


def training_plot(curves: Curves) -> Figure:
    points = [point for _, stage in curves for point in stage]
    names = sorted({name for point in points for name in point if name.startswith(("train_", "val_"))})
    panels = {"loss": [name for name in names if name.endswith("loss")]}
    panels["score"] = [name for name in names if name not in panels["loss"]]
    panels = {title: own for title, own in panels.items() if own}
    figure, grid = _panels(len(panels), width=5, height=2.9)
    for axes, (title, own) in zip(grid, panels.items(), strict=True):
        for name in own:
            epochs = [epoch for epoch, point in enumerate(points, 1) if name in point]
            axes.plot(epochs, [points[epoch - 1][name] for epoch in epochs], ".-", label=name.replace("_", " ", 1))
        start = 0.5
        for stage, epochs_run in curves if len(curves) > 1 else ():
            axes.axvline(start, color="0.8", linewidth=1)
            axes.text(start, 1.01, stage, transform=axes.get_xaxis_transform(), fontsize=8, color="0.4", rotation=35)
            start += len(epochs_run)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel="epoch", ylabel=title)
        axes.legend(frameon=False, fontsize=8)
    return figure


def charts_plot(charts: Sequence[Chart]) -> Figure:
    figure, grid = _panels(len(charts))
    for axes, chart in zip(grid, charts, strict=True):
        _draw(axes, chart)
    return figure


def sizes_plot(charts: Sequence[Chart]) -> Figure:
    """Measured against true sizes, each beside Bland and Altman's plot of them."""
    figure, grid = _panels(len(charts), width=4.8, columns=2)
    for axes, chart in zip(grid, charts, strict=True):
        for name, (x, y) in chart.lines.items():
            (dots,) = axes.plot(x, y, ".", alpha=0.6, label=f"{_literal(name)}: {len(x)} images".lstrip("_"))
            if chart.kind == "differences" and len(y) > 1:
                low, mean, high = limits_of_agreement(y)
                dots.set_label(f"{_literal(name)}: mean {mean:+.1f}, limits {low:+.1f} to {high:+.1f}".lstrip("_"))
                for level, style in ((low, "--"), (mean, "-"), (high, "--")):
                    axes.axhline(level, color=dots.get_color(), linestyle=style, linewidth=1)
        axes.axline((0, 0), slope=int(chart.kind == "sizes"), color="0.8", linewidth=1, zorder=0)
        axes.set(title=chart.title, xlabel=chart.x, ylabel=chart.y)
        axes.margins(y=0.2)
        axes.legend(fontsize=8, loc="upper left", edgecolor="none")
    return figure


def arms_plot(arms: Mapping[str, Arm], metric: str, chart: Chart) -> Figure:
    """Each arm's interval, with a dot for each seed, beside each arm's curve."""
    tested = {title: arm for title, arm in arms.items() if metric in arm.test}
    figure, (axes, beside) = _panels(2, width=4.8, height=max(_PANEL, 0.26 * len(tested)))
    for row, arm in enumerate(tested.values()):
        low, value, high = (arm.test[metric][part] for part in ("low", "value", "high"))
        axes.errorbar(value, row, xerr=[[value - low], [high - value]], fmt="s", color="0.15", capsize=3)
        seeds = [figures[metric] for figures in arm.by_seed.values() if metric in figures and len(arm.by_seed) > 1]
        axes.plot(seeds, np.full(len(seeds), row + 0.2), ".", color="tab:blue", alpha=0.6)
    axes.set_yticks(range(len(tested)), list(tested))
    axes.set(xlabel=f"test {metric}, with its 95% interval", ylim=(len(tested) - 0.4, -0.6))
    _draw(beside, chart)
    return figure


def search_plot(trials: Sequence[Mapping[str, Any]], names: Sequence[str], metric: str) -> Figure:
    """Each trial's validation score against each searched parameter."""
    figure, grid = _panels(len(names), height=2.8)
    arms = list(dict.fromkeys(trial["arm"] for trial in trials))
    for axes, name in zip(grid, names, strict=True):
        own = [trial for trial in trials if name in trial and trial["val"] is not None]
        try:
            places: list[Any] = [float(trial[name]) for trial in own]
            axes.set_xscale("log" if own and max(places) > 8 * min(places) > 0 else "linear")
            axes.xaxis.set_minor_formatter(NullFormatter())
        except (TypeError, ValueError):
            places = [_literal(str(trial[name]))[-24:] for trial in own]
            axes.tick_params("x", labelsize=7, rotation=20)
        for number, arm in enumerate(arms):
            for outcome, marker in _OUTCOMES.items():
                rows = [row for row, one in enumerate(own) if (one["arm"], one["outcome"]) == (arm, outcome)]
                points = [places[row] for row in rows], [own[row]["val"] for row in rows]
                axes.plot(*points, marker, color=f"C{number}", markersize=5)
        axes.set(xlabel=name, ylabel=f"validation {metric}")
    if len(arms) > 1:
        # Blocks above the panels, as dots inside one would pass for trials.
        swatches = [Patch(color=f"C{number}") for number in range(len(arms))]
        figure.legend(
            swatches, arms, loc="outside upper left", ncols=min(len(arms), 2 * len(grid), 6), frameon=False, fontsize=8
        )
    return figure


def confusion_plot(levels: Confusion) -> Figure:
    """Each row as shares of its true class, with the counts."""
    side = max(_PANEL, 0.7 * len(levels["image"]))
    figure, grid = _panels(len(levels), width=side + 0.5, height=side)
    for axes, (level, rows) in zip(grid, levels.items(), strict=True):
        counts, names = np.array([list(row.values()) for row in rows.values()]), list(map(_literal, rows))
        shares = ratio(counts, counts.sum(1, keepdims=True), 0)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), share in np.ndenumerate(shares):
            colour = "white" if share > 0.6 else "black"
            axes.text(column, row, f"{share:.0%}\n({counts[row, column]})", ha="center", va="center", color=colour)
        axes.set(title=f"By {level}", xlabel="predicted", ylabel="true")
        axes.set_xticks(range(counts.shape[1]), list(map(_literal, next(iter(rows.values())))))
        axes.set_yticks(range(len(names)), names)
    return figure


def _draw(axes: Axes, chart: Chart) -> None:
    if chart.kind in ("roc", "reliability"):
        axes.plot([0, 1], [0, 1], color="0.8", linewidth=1)
    if len(chart.lines) > 10:
        axes.set_prop_cycle(color=[colormaps["tab20"](number) for number in range(20)])
    steps = {"precision": "steps-pre", "froc": "steps-post"}.get(chart.kind, "default")
    style = "o-" if chart.kind == "reliability" else "-"
    drawn = [axes.plot(*line, style, drawstyle=steps, linewidth=1.3, markersize=4)[0] for line in chart.lines.values()]
    axes.set(title=chart.title, xlabel=chart.x, ylabel=chart.y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    if chart.kind == "froc":
        axes.set_xlim(FROC_RATES[0] / 2, FROC_RATES[-1])
        axes.set_xscale("log", base=2)
        axes.set_xticks(FROC_RATES, [f"{rate:g}" for rate in FROC_RATES])
    place: Any = "lower left" if chart.kind == "precision" else "lower right"
    axes.legend(drawn, map(_literal, chart.lines), frameon=False, fontsize=8 if len(drawn) < 10 else 6, loc=place)


def _panels(
    count: int, width: float = _PANEL, height: float = _PANEL, columns: int = _COLUMNS
) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    grid = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def _literal(text: str) -> str:
    """Matplotlib would read text between dollar signs as mathematics."""
    return text.replace("$", r"\$")
