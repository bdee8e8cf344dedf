"""What predicting on a folder gives back."""

import json
from collections import Counter
from dataclasses import dataclass

from gbray.core.notebook import as_html
from gbray.data.dataset import Problem
from gbray.models.prediction import Prediction
from gbray.tasks.readings import counted


@dataclass(frozen=True, repr=False)
class FolderPredictions:
    model: str
    version: int | None
    out: str
    predictions: dict[str, Prediction]
    """By image. They hold no pixels, so they cannot be drawn."""
    priority: list[str]
    """The images, from the one that is most worth annotating."""
    problems: list[Problem]
    """The rows of `skipped.csv`."""

    def __repr__(self) -> str:
        return f"<FolderPredictions: {self.verdict}>"

    def _repr_html_(self) -> str:
        return as_html(self.verdict, self.table(), [*self.notes, f"Predictions: {self.out}/predictions.csv"])

    @property
    def failed(self) -> list[Problem]:
        """The files that should have had a prediction, and have none."""
        return [problem for problem in self.problems if problem.severity == "error"]

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(prediction.label for prediction in self.predictions.values()).most_common())

    @property
    def unfamiliar(self) -> int:
        return sum(bool(prediction.unfamiliar) for prediction in self.predictions.values())

    @property
    def verdict(self) -> str:
        clips = sum(bool(prediction.frames) for prediction in self.predictions.values())
        kinds = {"image": len(self.predictions) - clips, "clip": clips}
        done = " and ".join(counted(count, noun) for noun, count in kinds.items() if count)
        failed = f" {counted(len(self.failed), 'file')} could not be predicted." if self.failed else ""
        return f"'{self.model}' has predicted {done}.{failed}"

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.unfamiliar:
            share = f"{self.unfamiliar:,} of {len(self.predictions):,}"
            notes.append(f"Unlike the images that the model was trained on: {share}. Trust those answers less.")
        if others := len(self.problems) - len(self.failed):
            notes.append(f"skipped.csv has {counted(others, 'note')}, as on masks and files that are not images.")
        warnings = (problem for problem in self.problems if problem.severity == "warning")
        examples = {problem.cause: problem.name for problem in warnings}
        return notes + [f"{name}: {cause}." for cause, name in examples.items()]

    def table(self) -> list[list[str]]:
        total = len(self.predictions)
        rows = [[label, f"{count:,}", f"{count / total:.0%}"] for label, count in self.counts.items()]
        return [["prediction", "count", "share"], *rows]

    def to_json(self) -> str:
        about = {"verdict": self.verdict, "model": self.model, "version": self.version, "counts": self.counts}
        totals = {"images": len(self.predictions), "unfamiliar": self.unfamiliar, "failed": len(self.failed)}
        return json.dumps(about | totals, indent=1)
