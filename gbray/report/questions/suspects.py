"""The images whose labels or marks are most likely wrong. Their names and pictures go to `--out` alone."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from gbray.data.dataset import Dataset, Sample
from gbray.data.tables import to_csv
from gbray.report.pages.errors import show_error
from gbray.report.questions.doubts import Doubt, Doubts, either, find_doubts
from gbray.tasks.outputs import Output

_DISPUTED = 0.5
_MOST_SHOWN = 8
# So that one image cannot outvote all of its patient's others.
_LEAST_DOUBT = 0.001


@dataclass(frozen=True)
class Suspect:
    sample: Sample
    output: Output
    doubt: float
    """From 0 to 1, with the evidence of its patient's other images."""
    image_doubt: float
    """From this image alone."""
    reason: str
    is_tested: bool

    def picture(self) -> bytes:
        """A PNG of the image, with what is marked and what was found."""
        return show_error(None, self.sample, self.output).png


@dataclass(frozen=True)
class Suspects:
    dataset: Dataset
    ranked: list[Suspect]
    """Every image that was judged, the most doubtful first."""

    @classmethod
    def of(cls, dataset: Dataset, outputs: Mapping[int, Output], tested: Collection[int]) -> "Suspects":
        """`outputs` are calibrated, by the sample's place, and come from models that did not train on it."""
        doubts = {index: find_doubts(output, dataset.samples[index]) for index, output in outputs.items()}
        shared, suspects = _label_doubts_by_patient(dataset, doubts), []
        for index, own in doubts.items():
            sample = dataset.samples[index]
            label = own.label
            if label and sample.patient in shared:
                label = Doubt(shared[sample.patient].value, f"{label.reason} {shared[sample.patient].reason}")
            doubt, alone = _combine(label, own.marks), _combine(own.label, own.marks)
            suspects.append(Suspect(sample, outputs[index], doubt.value, alone.value, doubt.reason, index in tested))
        return cls(dataset, sorted(suspects, key=lambda one: (-one.doubt, -one.image_doubt)))

    @property
    def disputed(self) -> list[Suspect]:
        return [one for one in self.ranked if one.doubt > _DISPUTED]

    @property
    def foremost(self) -> list[Suspect]:
        """The few that the report shows, one a patient."""
        by_patient: dict[str, Suspect] = {}
        for one in self.disputed:
            by_patient.setdefault(one.sample.patient, one)
        return list(by_patient.values())[:_MOST_SHOWN]

    @property
    def sentences(self) -> list[str]:
        """They name no file or patient."""
        total, judged, disputed = len(self.dataset.samples), len(self.ranked), self.disputed
        which = f"All {total} images" if judged == total else f"Of the {total} images, {judged}"
        sentences = [f"{which} were judged by models that had not trained on them."]
        if judged < total:
            sentences.append(
                f"The other {total - judged} got no answer from such a model, so the list leaves them out."
            )
        if not disputed:
            return [*sentences, f"None has a doubt above {_DISPUTED}, on a scale from 0 to 1."]
        patients = len({one.sample.patient for one in disputed})
        owners = f", from {patients} patient{'s' * (patients > 1)}" if self.dataset.has_patients else ""
        scale = f"That means a doubt above {_DISPUTED}, on a scale from 0 to 1."
        return [*sentences, f"The models dispute {len(disputed)} of the judged images{owners}.", scale]

    def table(self) -> bytes:
        """`suspects.csv`"""
        header = ["image", "patient", "label", "doubt", "image_doubt", "tested", "reason"]
        rows = []
        for one in self.ranked:
            patient = one.sample.patient if self.dataset.has_patients else ""
            doubts = round(one.doubt, 4), round(one.image_doubt, 4)
            rows.append([one.sample.name, patient, one.sample.label, *doubts, int(one.is_tested), one.reason])
        return to_csv(header, rows)


def _label_doubts_by_patient(dataset: Dataset, doubts: Mapping[int, Doubts]) -> dict[str, Doubt]:
    """Of the patients whose images all have one label, which is then right or wrong for all of them."""
    labels, values = defaultdict(set), defaultdict(list)
    for index, sample in enumerate(dataset.samples):
        labels[sample.patient].add((sample.label, frozenset(mark.label for mark in sample.marks)))
        if index in doubts and (doubt := doubts[index].label):
            values[sample.patient].append(doubt.value)
    shared = {}
    for patient, own in values.items():
        if len(own) > 1 and len(labels[patient]) == 1:
            value = float(expit(logit(np.clip(own, _LEAST_DOUBT, 1 - _LEAST_DOUBT)).mean()))
            against = sum(one > _DISPUTED for one in own)
            reason = f"They dispute the label in {against} of this patient's {len(own)} judged images."
            shared[patient] = Doubt(value, reason)
    return shared


def _combine(label: Doubt | None, marks: Doubt | None) -> Doubt:
    """With the reason of the larger."""
    given = sorted(filter(None, (label, marks)), key=lambda doubt: -doubt.value)
    return Doubt(either(given[0].value, given[1].value), given[0].reason) if len(given) > 1 else given[0]
