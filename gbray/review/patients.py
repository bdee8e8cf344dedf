"""One patient id for each image of the next manifest."""

from collections.abc import Sequence
from dataclasses import replace

from gbray.core.hashing import hash_values
from gbray.data.audit.copies import link_patients
from gbray.data.dataset import Problem, Sample
from gbray.data.opening import Opened
from gbray.data.patients import lacks_patients, name_patients
from gbray.data.source import NONE


def patients_by_image(files: Sequence[Opened], rule: str | None) -> tuple[dict[str, str], list[Problem]]:
    """As a study would name them, with its errors. Empty if the data names no patients."""
    samples, problems = name_patients(files, rule)
    if rule == NONE or lacks_patients(problems) or not samples:
        return {}, []
    patients, first = {}, dict[int, str]()
    for sample, group in zip(samples, link_patients(list(map(_with_lost_ties, samples))), strict=True):
        patients[sample.file] = first.setdefault(group, sample.patient)
    return patients, [problem for problem in problems if problem.severity == "error"]


def _with_lost_ties(sample: Sample) -> Sample:
    """A manifest cannot say that a folder or an outranked id ties two patients together, so those get one id.

    The next study finds all other ties again by itself.
    """
    ties = tuple(tie for tie in sample.ties if tie.startswith(("folder ", "given ")))
    return replace(sample, patient=hash_values(sample.patient), digest=sample.name, ties=ties)
