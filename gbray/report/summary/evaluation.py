"""The summary of `gbray evaluate`."""

from dataclasses import dataclass

from gbray.core.notebook import as_html
from gbray.evaluation.metrics import describe
from gbray.models.folder import OwnTest
from gbray.report.summary.figures import percent, show
from gbray.report.summary.tested import Tested
from gbray.tasks.readings import counted

_SUSPECT_UNFAMILIAR_SHARE = 0.2


@dataclass(frozen=True, repr=False)
class Evaluation(Tested):
    version: int | None
    images: int
    left_out: int
    """Images that the model may have learned from."""
    data: str = ""
    """The name of its file or folder."""
    own_test: OwnTest | None = None
    """What the model's own study measured. Models of gbray 0.1.0 lack it."""

    def _repr_html_(self) -> str:
        sentences = [*self.key_counts, *self.about_figures, *self.notes, f"Report: {self.out}/report.html"]
        return as_html(self.verdict, self.table(), sentences)

    @property
    def verdict(self) -> str:
        model = f"Version {self.version} of '{self.name}'" if self.version else f"'{self.name}'"
        unit = "" if self.split_by == "patient" else " The data has no patient ids, so the interval resamples images."
        data = f" of '{self.data}'" if self.data else ""
        return f"{model} gives {self.score} on {self.images} images{data} that it never saw.{unit} {self._change}"

    @property
    def _change(self) -> str:
        own = self.own_figure(self.metric)
        if not (self.own_test and own):
            return "The model holds no test figures of its own to set beside that."
        kind = "cross-validated" if self.own_test.cross_validated else "tested"
        before = f"In its own study, {kind} on {counted(self.own_test.images, 'image')}, it had {show(own)}"
        if self.metric not in self.test:
            return f"{before}."
        change = self.test[self.metric]["value"] - own["value"]
        return f"{before}, so the figure here is {abs(change):.3f} {'lower' if change < 0 else 'higher'}."

    def own_figure(self, metric: str) -> dict[str, float] | None:
        """Lengths in another unit do not compare."""
        if not self.own_test or (describe(metric).unit == "length" and self.own_test.unit != self.unit):
            return None
        return self.own_test.figures.get(metric)

    def table(self) -> list[list[str]]:
        """A header, and a row for each metric."""
        rows = [["metric", "value (95% interval)", "in its own study"]]
        for name, figure in self.test.items():
            rows.append([self.heading_of(name), show(figure, ""), show(self.own_figure(name), "")])
        rows.append(["unfamiliar", percent(self.unfamiliar), "-"])
        return rows if self.own_test else [row[:-1] for row in rows]

    @property
    def notes(self) -> list[str]:
        notes = list(self.remarks)
        if self.left_out:
            notes.append(f"{self.left_out} images that it may have learned from are left out; left-out.csv names them.")
        if (self.unfamiliar or 0) > _SUSPECT_UNFAMILIAR_SHARE:
            notes.append(f"{percent(self.unfamiliar)} of the images are unlike those that it was trained on.")
        return notes
