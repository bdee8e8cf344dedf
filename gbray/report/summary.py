"""The content of `summary.json`."""

import json
from dataclasses import asdict, dataclass
from typing import Any

Figures = dict[str, dict[str, float]]
"""By metric: `value`, `low` and `high`, and over several seeds `sd`, `median` and `iqr`."""
Confusion = dict[str, dict[str, dict[str, int]]]
"""By level (`image`, `patient`), true class and predicted class, summed over seeds. Empty for a detector."""


@dataclass(frozen=True)
class Winner:
    arm: str
    params: dict[str, Any]
    seed: int
    val: float


@dataclass(frozen=True)
class Arm:
    val: dict[str, float]
    """The mean over its chosen configuration's seeds. Empty, like `test`, if the arm failed."""
    test: Figures
    by_seed: dict[str, dict[str, float]]
    reliable_seeds: int
    """How many seeds have both test precision and recall above 0.9."""
    chosen: list[dict[str, Any]]
    """The searched values of its chosen configuration, in each split."""
    compute_seconds: float
    """Of all its stages, the search included, whether they ran now or were reused."""
    failed: int
    confusion: Confusion
    notes: list[str]


@dataclass(frozen=True)
class Summary:
    name: str
    task: str
    run_id: str
    model_uri: str
    out: str
    metric: str
    positive: str
    split_by: str
    """`patient` or `image`."""
    cross_validated: bool
    """Whether `test` comes from folds or resplits, and the registered model from a refit on all the data."""
    winner: Winner
    test: Figures
    confusion: Confusion
    arms: dict[str, Arm]
    stages: dict[str, int]

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1)

    @property
    def verdict(self) -> str:
        figure = self.test.get(self.metric)
        score = f"{self.metric} {show(figure)}" if figure else f"no {self.metric}, as the test set lacks a class"
        tested = "a cross-validated" if self.cross_validated else "a test"
        unseen = "on patients it never saw" if self.split_by == "patient" else "split by image, not by patient"
        refit = " It was then refitted on all the data." if self.cross_validated else ""
        chosen = "wins on validation" if len(self.arms) > 1 else "is registered"
        if self.cross_validated and len(self.arms) > 1:
            return (
                f"Choosing the arm inside each split gives a cross-validated {score}, {unseen}. "
                f"'{self.winner.arm}' wins on validation overall, and was refitted on all the data."
            )
        return f"'{self.winner.arm}' {chosen}, with {tested} result of {score}, {unseen}.{refit}"

    @property
    def notes(self) -> list[str]:
        return [f"{title}: {note}" for title, arm in self.arms.items() for note in arm.notes]

    def figure_table(self) -> tuple[list[str], list[list[object]]]:
        """A header, and a row for each test figure of each arm."""
        parts = ["value", "low", "high", "sd", "median", "iqr"]
        rows: list[list[object]] = [
            [title, name, *map(figure.get, parts)]
            for title, arm in self.arms.items()
            for name, figure in arm.test.items()
        ]
        return ["arm", "metric", *parts], rows

    def table(self, by_patient: bool = False) -> list[list[str]]:
        """A header, and a row for each arm."""
        names = [name for name in self.test if name.startswith("patient_") == by_patient]
        names += [name for name in self.test if name == f"patient_{self.metric}" and not by_patient]
        zoomed = "diagnostic_zoom_map50"
        extra = [zoomed] if any(zoomed in arm.val for arm in self.arms.values()) else []
        rows = [["arm", f"val {self.metric}", *(["own zoom (diagnostic)"] if extra else []), *names, "compute"]]
        for title, arm in self.arms.items():
            val = [f"{arm.val[name]:.3f}" if name in arm.val else "-" for name in (self.metric, *extra)]
            test = [f"{arm.test[name]['value']:.3f}" if name in arm.test else "-" for name in names]
            note = f" ({arm.failed} failed)" if arm.failed else ""
            rows.append([title + note, *val, *test, f"{arm.compute_seconds:.0f} s"])
        return rows


def show(figure: dict[str, float]) -> str:
    return f"{figure['value']:.3f} (95% interval {figure['low']:.3f} to {figure['high']:.3f})"
