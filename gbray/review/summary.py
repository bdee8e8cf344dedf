"""What `gbray feedback` found, as `summary.json` and in words."""

import json
from dataclasses import asdict, dataclass

from gbray.report.summary.figures import show
from gbray.review.agreement import Agreement
from gbray.tasks.readings import counted

_CHANGES = {
    "agreed": "new, with the model's answer",
    "labelled": "new, with a reader's answer",
    "corrected": "corrected",
    "confirmed": "confirmed",
}


@dataclass(frozen=True)
class FeedbackSummary:
    name: str
    task: str
    out: str
    manifest: str
    readings: dict[str, int]
    """How many were `used`, `held back`, `superseded` and `unmatched`."""
    images: int
    """The files in the manifest."""
    changes: dict[str, int]
    """How many of those files were `agreed`, `labelled`, `corrected` and `confirmed`. A clip may count as several."""
    left_out: int
    """The data's files that are not in the manifest."""
    with_model: list[Agreement]
    between_readers: list[Agreement]
    notes: list[str]
    next_study: list[str]
    """The arguments of `gbray run`."""

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1)

    def table(self) -> list[list[str]]:
        rows = [["Reader", "Against", "Agreed", "Share (95% interval)", "Kappa (95% interval)"]]
        for one in (*self.with_model, *self.between_readers):
            agreed = f"{one.agreed} of {one.readings}"
            rows.append([one.first, one.second, agreed, show(one.share, ""), show(one.kappa, "")])
        return rows

    @property
    def sentences(self) -> list[str]:
        statuses = ", ".join(f"{count} {status}" for status, count in self.readings.items() if count)
        changes = "; ".join(f"{self.changes[key]} {words}" for key, words in _CHANGES.items() if self.changes[key])
        sentences = [f"{counted(sum(self.readings.values()), 'reading')} of '{self.name}': {statuses}."]
        if self.readings["unmatched"]:
            sentences.append("An unmatched reading is of a file that is not in the data, or that has been saved anew.")
        if self.readings["held back"]:
            sentences.append(f"Why readings are held back: {self.out}/held-back.csv")
        sentences.append(f"The manifest has {counted(self.images, 'image')}" + (f": {changes}." if changes else "."))
        if self.left_out:
            sentences.append(
                f"It leaves out {counted(self.left_out, 'image')} that neither the data nor a usable reading "
                f"annotates: {self.out}/left-out.csv"
            )
        return [*sentences, *self.notes]
