"""From a study's `data` block to a checked data set."""

import re
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from gbray import storage
from gbray.data import tables
from gbray.data.copies import thumbnail
from gbray.data.dataset import DataError, Dataset, Mark, Problem, Sample
from gbray.data.folders import is_litter, read_folders
from gbray.data.images import SUFFIXES, read_image, read_mask, region_boxes
from gbray.data.manifest import read_manifest
from gbray.data.source import NONE, Entry, Source
from gbray.errors import InputError
from gbray.hashing import hash_bytes

_NO_PATIENTS = """The data names no patients, so one patient's images could land in both training and test. Either:
  add a 'patient' column to the manifest, or name yours with data.columns.patient=COLUMN;
  lay the folders out as class/patient/image;
  give a pattern that finds the id in each path, such as data.patient='(\\d+)_';
  or set data.patient=none if there are no ids, and the data is split by image."""


def load_dataset(source: Source) -> Dataset:
    """Open and check every file. Raises DataError with all the problems at once."""
    root, entries, problems = _list_entries(source)
    if not entries and not problems:
        raise InputError(f"{source.path} holds no images. Give a manifest, or a folder with one subfolder a class.")
    if entries and source.patient is None and not any(entry.patient for entry in entries):
        raise InputError(_NO_PATIENTS)
    by_image: dict[str, list[Entry]] = defaultdict(list)
    labels, sites = _usual_spellings([one.label for one in entries]), _usual_spellings([one.site for one in entries])
    for one in entries:
        by_image[storage.resolve(one.image, root)].append(replace(one, label=labels[one.label], site=sites[one.site]))
    with ThreadPoolExecutor() as pool:
        loaded = list(pool.map(lambda rows: _load(rows, root, source.patient), by_image.values()))
    problems += [item for item in loaded if isinstance(item, Problem)]
    if problems:
        raise DataError(problems)
    samples = sorted((item for item in loaded if isinstance(item, Sample)), key=lambda one: (one.digest, one.patient))
    return Dataset(tuple(samples), has_patients=source.patient != NONE)


def read_source(uri: str) -> bytes:
    try:
        return storage.read(uri)
    except OSError as error:
        raise InputError(f"Cannot read {uri}: {error.strerror or error}") from None


def _list_entries(source: Source) -> tuple[str, list[Entry], list[Problem]]:
    path = storage.resolve(source.path)
    if not path.lower().endswith(tables.SUFFIXES):
        try:
            names = [name for name in storage.list_files(path) if not is_litter(name)]
        except OSError as error:
            raise InputError(f"Cannot list {path}: {error}") from None
        if not names:
            raise InputError(f"{path} is neither a folder with files nor a CSV, TSV or xlsx manifest.")
        manifests = [name for name in names if "/" not in name and name.lower().endswith(tables.SUFFIXES)]
        if len(manifests) > 1:
            raise InputError(f"{path} holds {len(manifests)} tables. Give the path of the one that is the manifest.")
        if not manifests:
            return path, *read_folders(names)
        path = f"{path}/{manifests[0]}"
    root = storage.resolve(source.root, storage.resolve("..", path))
    return root, *read_manifest(read_source(path), path, source.columns)


def _usual_spellings(values: list[str]) -> dict[str, str]:
    """For each value, the commonest among those that differ from it only in case or spacing."""
    counts = Counter(" ".join(value.split()) for value in values)
    usual = {tables.folded(value): value for value in sorted(counts, key=lambda value: (counts[value], value))}
    return {value: usual[tables.folded(value)] for value in values}


def _load(rows: list[Entry], root: str, patient_rule: str | None) -> Sample | Problem:
    entry = rows[0]
    try:
        patient, split, site = (_agreed(rows, column) for column in ("patient", "split", "site"))
        content = _read(entry.image, root, "image")
        pixels = read_image(content)
        marks, masks, regions = [], [], []
        for entry in rows:
            for name in entry.masks:
                masks.append(_read(name, root, "mask"))
                region = _checked_region(masks[-1], pixels.shape)
                regions.append(np.packbits(region).tobytes())
                marks += [Mark(box, entry.label) for box in region_boxes(region)]
            if entry.box and not entry.masks:
                if min(entry.box) < 0 or entry.box[2] > pixels.shape[1] or entry.box[3] > pixels.shape[0]:
                    raise InputError("the box reaches outside the image")
                marks.append(Mark(entry.box, entry.label))
        picture = hash_bytes(str(pixels.shape).encode() + pixels.tobytes())
        digest = hash_bytes(b"".join([picture.encode(), *sorted(set(regions))]))
        return Sample(
            name=rows[0].image,
            patient=_patient(patient, entry.image, picture, patient_rule),
            label=_image_label(rows, marks),
            digest=digest,
            content=content,
            marks=tuple(sorted(set(marks))),
            masks=tuple(masks),
            thumbnail=thumbnail(pixels),
            split=split,
            site=site,
        )
    except InputError as error:
        return Problem(str(error), entry.image, entry.row)


def _read(name: str, root: str, role: str) -> bytes:
    try:
        return storage.read(storage.resolve(name, root))
    except FileNotFoundError:
        hint = "paths start at the manifest's folder, or at data.root" if name.lower().endswith(SUFFIXES) else ""
        raise InputError(f"the {role} file is missing; {hint or 'give its name with the extension'}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"the {role} file cannot be read ({type(error).__name__})") from None


def _checked_region(mask: bytes, shape: tuple[int, ...]) -> np.ndarray:
    try:
        region = read_mask(mask)
    except InputError as error:
        raise InputError(f"its mask cannot be used: {error}") from None
    if region.shape != shape[:2]:
        raise InputError("the mask and the image differ in size; export them at the same size")
    if not region.all() and all(edge.all() for edge in (region[0], region[-1], region[:, 0], region[:, -1])):
        raise InputError("the mask marks the whole border, so it looks inverted; draw the region on black")
    return region


def _agreed(rows: list[Entry], column: str) -> str:
    values = {getattr(row, column) for row in rows} - {""}
    if len(values) > 1:
        raise InputError(f"the image's rows disagree on its {column}")
    return values.pop() if values else ""


def _patient(given: str, image: str, picture: str, rule: str | None) -> str:
    if rule == NONE:
        return picture
    if rule:
        found = re.search(rule, image)
        given = found[1] if found else ""
    if not given:
        raise InputError("the pattern data.patient finds no id in the path" if rule else "the image has no patient")
    return given


def _image_label(rows: list[Entry], marks: list[Mark]) -> str:
    """An image with lesions of several classes takes the class of its largest."""
    labels = {row.label for row in rows}
    if len(labels) == 1:
        return rows[0].label
    if labels != {mark.label for mark in marks} or len({mark.box for mark in marks}) < len(set(marks)):
        raise InputError("the image's rows disagree on its label")
    return max(marks, key=lambda mark: ((mark.box[2] - mark.box[0]) * (mark.box[3] - mark.box[1]), mark.label)).label
