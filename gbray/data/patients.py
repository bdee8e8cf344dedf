"""Whose each file is: by the user's pattern, else the manifest, else its DICOM tags, else its folder."""

import re
from collections import Counter, defaultdict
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
_SHARED_FOLDERS = (
    "Most patients' folders have the same name under several classes, and each such name is taken for one person. "
    "If each class numbers its own patients, set data.patient='([^/]+/[^/]+)/'."
)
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
    folders = [file.entries[0].folder for file in files]
    ids = [(file.given, tag, folder) for file, tag, folder in zip(files, tags, folders, strict=True)]
    if rule is None and files and not any(map(any, ids)):
        problems.append(Problem(_NO_PATIENTS))
        rule = NONE
    if rule is None and _are_numbered_by_class(files):
        problems.append(Problem(_SHARED_FOLDERS, severity="warning"))
    tags_in: dict[str, set[str]] = defaultdict(set)
    for _, tag, folder in ids:
        tags_in[folder] |= {tag} if folder and tag else set()
    ties = [
        [f"given {given}"] * bool(given and rule != NONE)
        + [f"tag {tag}"] * bool(tag)
        + [f"folder {folder}"] * bool(tags_in[folder])
        for given, tag, folder in ids
    ]
    counts = Counter(tie for own in ties for tie in own)
    samples = []
    for file, (given, tag, folder), own in zip(files, ids, ties, strict=True):
        entry = file.entries[0]
        # A screenshot among one patient's DICOM files is that patient's.
        patient = given or tag or (min(tags_in[folder]) if len(tags_in[folder]) == 1 else folder)
        if rule:
            found = rule != NONE and re.search(rule, entry.image)
            patient = found[1] if found else ""
        if not patient and rule != NONE:
            problems.append(Problem(_NO_MATCH if rule else _NO_PATIENT, entry.image, entry.row))
        kept = [tie for tie in own if counts[tie] <= _LARGEST_TIED_SHARE * len(files)]
        samples += [replace(one, patient=patient or one.patient, ties=(*one.ties, *kept)) for one in file.samples]
    return samples, problems


def _are_numbered_by_class(files: Sequence[Opened]) -> bool:
    pairs = {(file.entries[0].folder, file.entries[0].label) for file in files if file.entries[0].folder}
    classes = Counter(folder for folder, _ in pairs)
    return 2 * sum(count > 1 for count in classes.values()) > len(classes)


def lacks_patients(problems: Sequence[Problem]) -> bool:
    return any(problem.cause == _NO_PATIENTS for problem in problems)
