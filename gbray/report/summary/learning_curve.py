"""How a score grew with the number of training patients, and what that says about collecting more."""

from dataclasses import astuple, dataclass, field, fields

from gbray.data.tables import to_csv
from gbray.evaluation.comparisons import Comparison


@dataclass(frozen=True)
class Point:
    share: float
    patients: int
    images: int
    """Like `patients`, how many a model trained on, as a mean over the folds."""
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class LearningCurve:
    metric: str
    unit: str
    """`patients`, or `images` where the data has no patient ids."""
    arm: str
    """The arm or recipe that was trained."""
    folds: int
    held_out: int
    """How many of the unit each point was scored on."""
    trains_in_epochs: bool
    points: list[Point]
    """The smallest first. Empty if fewer than two could be measured."""
    gain: Comparison | None
    """The last point less the one before it."""
    failed: int = 0
    """How many of its models could not be trained."""
    verdict: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "verdict", self._verdict())

    @property
    def method(self) -> str:
        steps = " Smaller shares got more epochs, to take about as many steps, and each model kept its last epoch."
        return (
            f"The configuration '{self.arm}' was trained anew on nested shares of the {self.unit}, in each of "
            f"{self.folds} folds. Every point was scored on the same {self.held_out} {self.unit}, each by a model that "
            f"had not trained on them.{steps if self.trains_in_epochs else ''} The settings were not tuned again for "
            "each size. These are not test figures."
        )

    def size_of(self, point: Point) -> int:
        return point.patients if self.unit == "patients" else point.images

    def table(self) -> list[list[str]]:
        rows = [[f"training {self.unit}", f"held-out {self.metric} (95% interval)"]]
        for one in self.points:
            rows.append([str(self.size_of(one)), f"{one.value:.3f} ({one.low:.3f} to {one.high:.3f})"])
        return rows

    def as_csv(self) -> bytes:
        """`learning-curve.csv`"""
        header = ["metric", *(column.name for column in fields(Point))]
        return to_csv(header, [(self.metric, *astuple(point)) for point in self.points])

    def _verdict(self) -> str:
        failures = f" Training failed for {self.failed} of the curve's models." if self.failed else ""
        if self.gain is None:
            too_few = f" There are too few {self.unit} to train on two different shares and score on the rest."
            return f"No learning curve could be drawn.{failures or too_few}"
        gain, (fewer, more) = self.gain, map(self.size_of, self.points[-2:])
        meanings = {
            "better": f"The score was still rising, so more {self.unit} like these would probably help. "
            "The curve cannot say by how much.",
            "no clear difference": f"That is no clear change, so the curve does not show that more {self.unit} "
            f"would help. Nor does it rule that out, as this step may have gained up to {gain.high:.3f}.",
            "worse": f"The score fell, so the curve does not show that more {self.unit} would help. "
            "Look for wrong labels or unstable training.",
        }
        return (
            f"From {fewer} to {more} training {self.unit}, the held-out {self.metric} changed by "
            f"{gain.difference:+.3f} (95% interval {gain.low:+.3f} to {gain.high:+.3f}). "
            f"{meanings[gain.these_models]}{failures}"
        )
