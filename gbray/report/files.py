"""The figures and tables that a study and an evaluation both write."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from gbray.data.dataset import Dataset, Sample
from gbray.data.splits import Split
from gbray.data.tables import to_csv
from gbray.evaluation.charts import Chart
from gbray.report.pages.plots import charts_plot, confusion_plot, sizes_plot
from gbray.report.subgroups.tables import subgroup_files
from gbray.report.summary.figures import figure_table
from gbray.report.summary.tested import Tested


def shared_plots(summary: Tested, charts: Sequence[Chart]) -> dict[str, Figure]:
    sizes = [chart for chart in charts if chart.kind in ("sizes", "differences")]
    curves = [chart for chart in charts if chart.kind not in ("sizes", "differences")]
    plots = {"curves": charts_plot(curves)} if curves else {}
    return plots | {"confusion": confusion_plot(summary.confusion)} | ({"sizes": sizes_plot(sizes)} if sizes else {})


def shared_tables(summary: Tested, charts: Sequence[Chart]) -> dict[str, bytes]:
    confusion = [
        (level, true, predicted, count)
        for level, rows in summary.confusion.items()
        for true, row in rows.items()
        for predicted, count in row.items()
    ]
    points = [
        (chart.title, name, x, y)
        for chart in charts
        for name, line in chart.lines.items()
        for x, y in zip(*(values.tolist() for values in line), strict=True)
    ]
    by_site = {"(all)": summary.test} | {title: site.test for title, site in summary.sites.items()}
    return {
        "summary.json": summary.to_json().encode(),
        "metrics.csv": to_csv(*figure_table("site", by_site)),
        "confusion.csv": to_csv(["level", "true", "predicted", "count"], confusion),
        "curves.csv": to_csv(["chart", "line", "x", "y"], points),
    } | subgroup_files(summary.subgroups)


def split_table(dataset: Dataset, splits: Sequence[Split]) -> list[list[str]]:
    """A header, and for each split its images on each side and its test images by label."""
    labels = sorted({sample.label for sample in dataset.samples})
    sides = [side for side in ("train", "val", "test") if any(getattr(split, side) for split in splits)]
    rows = [["split", *sides, *(f"test: {label}" for label in labels)]]
    for split in splits:
        seeds = f"seed {split.seeds[0]}" if len({one.seeds for one in splits}) > 1 else ""
        groups = [dataset.take(getattr(split, side)) for side in sides]
        groups += [[sample for sample in groups[-1] if sample.label == label] for label in labels]
        name = ", ".join(filter(None, [split.fold and f"fold {split.fold}", seeds]))
        rows.append([name, *(_count(dataset, group) for group in groups)])
    return rows


def _count(dataset: Dataset, samples: Sequence[Sample]) -> str:
    return f"{len(samples)} ({len({one.patient for one in samples})})" if dataset.has_patients else str(len(samples))


def count_table(dataset: Dataset, sides: Mapping[str, Sequence[int]]) -> list[list[str]]:
    """A header, and for each label its images on each side, with their patients in brackets."""
    labels = sorted({sample.label for sample in dataset.samples})
    columns = [["label", *labels]]
    for side, samples in ((side, dataset.take(indices)) for side, indices in sides.items() if indices):
        columns.append([side, *(_count(dataset, [one for one in samples if one.label == label]) for label in labels)])
    return list(map(list, zip(*columns, strict=True)))
