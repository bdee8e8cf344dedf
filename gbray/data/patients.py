"""Whose each file is: by the user's pattern, else the manifest, else its DICOM tags, else its folder."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from gbray.data.dataset import Problem, Sample
from gbray.data.opening import Opened
from gbray.data.source import NONE, Entry
from gbray.data.tables import folded

_NO_PATIENTS = """The data names no patients, so one patient's images could land in both training and test. Either:
    add a 'patient' column to the manifest, or name yours with data.columns.patient=COLUMN;
    lay the folders out as class/patient/image;
    give a pattern that finds the id in each path, such as data.patient='(\\d+)_';
    or set data.patient=none if there are no ids, and the data is split by image."""
_CONSTANT_TAG = "Every DICOM file has the same patient id in its tags, as after anonymising, so it is taken for no id."
_SHARED_FOLDERS = (
    "Most patients' folders have the same name under several classes, and each such name is taken for one person. "
    "If each class numbers its own patients, set data.patient='^({})/'."
)
_NO_MATCH = "the pattern data.patient finds no id in the path; change the pattern or the name"
_NO_PATIENT = "the image's patient is blank or NA, and so it has no patient; name one, or set data.patient=none"
_ROBOFLOW_NAME = re.compile(r"([^/]+)\.rf\.[0-9A-Za-z]{20,32}\.\w+$")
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
    if rule is None:
        problems += _numbered_by_class([file.entries[0] for file, tag in zip(files, tags, strict=True) if not tag])
    tags_in: dict[str, set[str]] = defaultdict(set)
    for _, tag, folder in ids:
        tags_in[folder] |= {tag} if folder and tag else set()
    ties = [
        [f"given {given}"] * bool(given and rule != NONE)
        + [f"tag {tag}"] * bool(tag)
        + [f"folder {folder}"] * bool(tags_in[folder])
        + _source_picture(file.entries[0])
        for file, (given, tag, folder) in zip(files, ids, strict=True)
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


def _source_picture(entry: Entry) -> list[str]:
    """A tie between the flipped, turned and cropped versions that Roboflow makes of one picture."""
    found = _ROBOFLOW_NAME.search(entry.image)
    # Class folders often number their pictures anew.
    folder = entry.label if entry.label in entry.image.split("/") else ""
    return [f"source {folder}/{found[1]}"] if found else []


def _numbered_by_class(entries: Sequence[Entry]) -> list[Problem]:
    """A warning, if most of the folders that name these files' patients lie under several classes."""
    in_folders = [entry for entry in entries if entry.folder]
    classes = Counter(folder for folder, _ in {(entry.folder, entry.label) for entry in in_folders})
    shared = {folder for folder, count in classes.items() if count > 1}
    if 2 * len(shared) <= len(classes):
        return []
    depths = Counter(f"/{one.image}".partition(f"/{one.folder}/")[0].count("/") + 1 for one in in_folders)
    pattern = "/".join(["[^/]+"] * depths.most_common(1)[0][0])
    return [Problem(_SHARED_FOLDERS.format(pattern), severity="warning")]


def lacks_patients(problems: Sequence[Problem]) -> bool:
    return any(problem.cause == _NO_PATIENTS for problem in problems)
