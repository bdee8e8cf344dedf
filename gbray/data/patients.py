"""Whose each file is: by the user's pattern, else the manifest, else its DICOM tags, else its folder."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from gbray.data.dataset import Problem, Sample
from gbray.data.opening import Opened
from gbray.data.source import NONE
from gbray.data.tables import folded

_NO_PATIENTS = """The data names no patients, so one patient's images could land in both training and test. Either:
    add a 'patient' column to the manifest, or name yours with data.columns.patient=COLUMN;
    lay the folders out as class/patient/image;
    give a pattern that finds the id in each path, such as data.patient='(\\d+)_';
    or set data.patient=none if there are no ids, and the data is split by image."""
_CONSTANT_TAG = "Every DICOM file has the same patient id in its tags, as after anonymising, so it is taken for no id."
_NO_MATCH = "the pattern data.patient finds no id in the path; change the pattern or the name"
_NO_PATIENT = "the image has no patient, though others have; name one, or set data.patient=none"
_PLACEHOLDER = re.compile(r"[\W_0x]*|anon(ymous|ymi[sz]ed)?|unknown|none|null|n/?a|removed|patient ?(id)?|no ?id")
_LARGEST_TIED_SHARE = 0.25


def name_patients(files: Sequence[Opened], rule: str | None) -> tuple[list[Sample], list[Problem]]:
    """An id that another outranks still keeps its files on one side, unless it covers too many to be one person's."""
    problems = []
    tags = ["" if _PLACEHOLDER.fullmatch(folded(file.tag)) else file.tag for file in files]
    if len(set(tags) - {""}) == 1 < sum(map(bool, tags)):
        tags = [""] * len(files)
        problems.append(Problem(_CONSTANT_TAG, severity="note"))
    ids = [[file.given, tag, file.entries[0].folder] for file, tag in zip(files, tags, strict=True)]
    if rule is None and files and not any(map(any, ids)):
        problems.append(Problem(_NO_PATIENTS))
        rule = NONE
    ties = [[f"tag {tag}"] * bool(tag) + [f"folder {folder}"] * bool(folder and tag) for _, tag, folder in ids]
    counts = Counter(tie for own in ties for tie in own)
    samples = []
    for file, known, own in zip(files, ids, ties, strict=True):
        entry = file.entries[0]
        if rule and rule != NONE:
            found = re.search(rule, entry.image)
            known = [found[1] if found else ""]
        patient = "" if rule == NONE else next(filter(None, known), "")
        if not patient and rule != NONE:
            problems.append(Problem(_NO_MATCH if rule else _NO_PATIENT, entry.image, entry.row))
        kept = [tie for tie in own if counts[tie] <= _LARGEST_TIED_SHARE * len(files)]
        samples += [replace(one, patient=patient or one.patient, ties=(*one.ties, *kept)) for one in file.samples]
    return samples, problems


def lacks_patients(problems: Sequence[Problem]) -> bool:
    return any(problem.cause == _NO_PATIENTS for problem in problems)
