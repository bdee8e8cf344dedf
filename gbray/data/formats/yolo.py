"""Ultralytics' `data.yaml` with its label files. Only `path`, `train`, `val`, `test` and `names` are read."""

import math
import posixpath
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import yaml

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data.dataset import Problem
from gbray.data.files import list_folder, read_text
from gbray.data.formats.folders import SKIPPED, has_image_name
from gbray.data.source import NO_LESION, SIDES, Entry, Listing, Source


def is_yolo(uri: str) -> bool:
    return bool(re.search(r"^['\"]?names['\"]?\s*:", read_text(uri), re.MULTILINE))


def read_yolo(uri: str, source: Source) -> Listing:
    try:
        # This loader builds no objects, and leaves a class called `no` as text.
        document = yaml.load(read_text(uri), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, InputError) as error:
        raise InputError(f"{uri} is not a readable YAML file: {error}") from None
    names = _class_names(document, uri)
    root = storage.resolve(source.root, storage.resolve("..", uri))
    # `path` often names a folder on the machine where the file was written.
    given = document.get("path") if isinstance(document.get("path"), str) else "."
    bases = [root] if source.root != "." else [storage.resolve(given.replace("\\", "/") or ".", root), root]
    images, problems = list[Entry](), list[Problem]()
    for key in (key for key in SIDES if document.get(key) not in (None, "", "null", "~")):
        for place in document[key] if isinstance(document[key], list) else [document[key]]:
            found = next(filter(None, _candidates(place, bases)), None) if isinstance(place, str) else None
            if found is None:
                problems.append(Problem(f"The data file's '{key}' names no images. Correct it, or set data.root."))
            for file in found or ():
                name = posixpath.relpath(file.replace("s3://", "/"), root.replace("s3://", "/"))
                if has_image_name(name):
                    images.append(Entry(name, NO_LESION, in_shares=True, split=SIDES[key]))
                elif not name.endswith(".txt"):
                    problems.append(Problem(SKIPPED, name, severity="note"))
    entries = []
    with ThreadPoolExecutor(8) as pool:
        for read in pool.map(lambda image: _read_labels(image, root, names, source), images):
            entries += [item for item in read if isinstance(item, Entry)]
            problems += [item for item in read if isinstance(item, Problem)]
    return Listing(root, entries, problems + _orphans(images, root), names_regions=True)


def _class_names(document: Any, uri: str) -> dict[str, str]:
    names = document.get("names") if isinstance(document, dict) else None
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not (isinstance(names, dict) and names and all(isinstance(name, str) and name for name in names.values())):
        raise InputError(f"{uri} is not a YOLO data file, which has 'train', 'val' and a list of classes in 'names'.")
    return names


def _candidates(place: str, bases: list[str]) -> Iterator[list[str]]:
    """The files of a folder or a list, for each place where it may be. Roboflow's exports start with a stray `../`."""
    place = place.replace("\\", "/")
    for base in bases:
        for uri in (storage.resolve(place.removeprefix("../"), base), storage.resolve(place, base)):
            if not uri.lower().endswith(".txt"):
                yield [f"{uri}/{name}" for name in list_folder(uri)]
            elif storage.exists(uri):
                lines = filter(None, (line.strip().replace("\\", "/") for line in read_text(uri).splitlines()))
                yield [storage.resolve(line, f"{uri}/.." if line.startswith("./") else base) for line in lines]


def _label_file(image: str, root: str) -> str:
    return posixpath.splitext("/labels/".join(storage.resolve(image, root).rsplit("/images/", 1)))[0] + ".txt"


def _read_labels(image: Entry, root: str, names: dict[str, str], source: Source) -> list[Entry | Problem]:
    file = _label_file(image.image, root)
    if not storage.exists(file):
        cause = "the image has no label file; add one, or set data.unannotated=negative if it shows no lesion"
        return [image if source.unannotated == "negative" else Problem(cause, image.image)]
    try:
        return [_mark(image, line.split(), names) for line in read_text(file).splitlines() if line.strip()] or [image]
    except InputError as error:
        return [Problem(str(error), image.image)]


def _mark(image: Entry, cells: list[str], names: dict[str, str]) -> Entry:
    try:
        kind, *numbers = map(float, cells)
    except ValueError:
        numbers = []
    if len(numbers) < 4 or len(numbers) % 2 or not math.isfinite(sum(numbers)):
        raise InputError("a line of its label file is neither 'class x y width height' nor a polygon; export it again")
    if f"{kind:g}" not in names:
        raise InputError("its label file has a class number that 'names' lacks; add the class")
    if max(numbers) > 1.5:
        raise InputError("its label file is in pixels; give shares of the image's width and height, from 0 to 1")
    label = names[f"{kind:g}"]
    if len(numbers) == 4:
        x, y, width, height = numbers
        return replace(image, label=label, box=(x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    across, down = numbers[::2], numbers[1::2]
    return replace(image, label=label, box=(min(across), min(down), max(across), max(down)), outlines=(tuple(numbers),))


def _orphans(images: list[Entry], root: str) -> list[Problem]:
    used = {_label_file(image.image, root) for image in images}
    cause = "the label file belongs to no listed image, and is skipped; add its image"
    return [
        Problem(cause, f"{folder}/{name}".removeprefix(f"{root}/"), severity="warning")
        for folder in sorted({file.rpartition("/")[0] for file in used if "/labels/" in file})
        for name in list_folder(folder)
        if re.fullmatch(r"[^/]*\.txt", name) and name != "classes.txt" and f"{folder}/{name}" not in used
    ]
