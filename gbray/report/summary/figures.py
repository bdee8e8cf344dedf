"""Figures with their intervals, as text and as rows."""

Figures = dict[str, dict[str, float]]
"""By metric: `value`, `low` and `high`, and over several seeds `sd`, `median` and `iqr`."""

SPREAD = ("sd", "median", "iqr")


def figure_table(heading: str, groups: dict[str, Figures]) -> tuple[list[str], list[list[object]]]:
    """A header, and a row for each figure of each group."""
    parts = ["value", "low", "high", *SPREAD]
    rows: list[list[object]] = [
        [title, name, *map(figure.get, parts)] for title, figures in groups.items() for name, figure in figures.items()
    ]
    return [heading, "metric", *parts], rows


def show(figure: dict[str, float] | None, title: str = "95% interval ") -> str:
    return f"{figure['value']:.3f} ({title}{figure['low']:.3f} to {figure['high']:.3f})" if figure else "-"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"
