"""The figures and tables that a study and an evaluation both write."""

from collections import Counter
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from gbray.data.dataset import Dataset
from gbray.data.tables import to_csv
from gbray.evaluation.charts import Chart
from gbray.report.plots import charts_plot, confusion_plot, sizes_plot
from gbray.report.summary import Tested, figure_table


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
    }


def count_table(dataset: Dataset, sides: Mapping[str, Sequence[int]]) -> list[list[str]]:
    """A header, and for each label its images on each side, with their patients in brackets."""
    labels = sorted({sample.label for sample in dataset.samples})
    columns = [["label", *labels]]
    for side, samples in ((side, dataset.take(indices)) for side, indices in sides.items() if indices):
        images = Counter(sample.label for sample in samples)
        patients = Counter(label for label, _ in {(sample.label, sample.patient) for sample in samples})
        columns.append([side, *(f"{images[one]}" + f" ({patients[one]})" * dataset.has_patients for one in labels)])
    return list(map(list, zip(*columns, strict=True)))
