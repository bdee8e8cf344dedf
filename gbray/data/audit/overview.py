"""An audited data set in counts, as `gbray check` prints them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from gbray.data.audit.copies import copy_groups
from gbray.data.audit.findings import Audit
from gbray.data.dataset import Dataset, Sample
from gbray.data.splits import Split


@dataclass(frozen=True)
class DataCheck:
    dataset: Dataset
    """What can be used."""
    audit: Audit
    split: Split | None
    """The first that a new study would draw."""

    def to_dict(self) -> dict[str, Any]:
        samples, problems = self.dataset.samples, self.audit.by_finding
        images_each = Counter(sample.patient for sample in samples) if self.dataset.has_patients else None
        sides = {side: getattr(self.split, side) for side in ("train", "val", "test") if self.split}
        return {
            "ok": not self.audit.errors,
            **self._count(samples),
            "classes": self._count_by("label"),
            "sites": self._count_by("site"),
            "images_by_patient": images_each and dict(sorted(images_each.items())),
            "split": {side: self._count(self.dataset.take(indices)) for side, indices in sides.items() if indices},
            "copies": copy_groups(samples),
            "findings": [
                asdict(finding) | {"rows": [one.row for one in named], "details": [one.detail for one in named]}
                for finding, named in ((finding, [one for one in alike if one.name]) for finding, alike in problems)
            ],
        }

    def _count_by(self, column: str) -> dict[str, dict[str, int | None]]:
        alike = defaultdict(list)
        for sample in self.dataset.samples:
            alike[getattr(sample, column)].append(sample)
        return {name: self._count(alike[name]) for name in sorted(alike) if name}

    def _count(self, samples: Iterable[Sample]) -> dict[str, int | None]:
        listed = list(samples)
        patients = len({sample.patient for sample in listed}) if self.dataset.has_patients else None
        return {"images": len(listed), "patients": patients, "boxes": sum(len(sample.marks) for sample in listed)}
