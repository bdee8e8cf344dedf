"""YOLO data: Ultralytics' `data.yaml`, or a folder with a list of classes. `download` is never run."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import yaml

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data.dataset import Problem
from gbray.data.files import list_folder, read_text
from gbray.data.formats.annotations.sidecars import (
    NO_ANNOTATION,
    Sidecars,
    match_by_name,
    read_sidecars,
    without_lone_side,
)
from gbray.data.formats.annotations.yolo_lines import Lines, undeclared_keypoints
from gbray.data.formats.folders import SKIPPED, has_image_name
from gbray.data.formats.folders.names import side_of
from gbray.data.locating import find_files, relocate
from gbray.data.source import NO_LESION, SIDES, Entry, Listing, Source

_CLASS_LISTS = re.compile(r"(^|/)(classes\.txt|[^/]*\.names|_darknet\.labels)$")
_NO_TEST = "The data file's 'test' names no images, so a test set is drawn from 'train'."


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
    images, problems = _listed_images(document, bases, root)
    lines, entries = Lines(names, _keypoint_numbers(document, uri)), []
    with ThreadPoolExecutor(8) as pool:
        for read in pool.map(lambda image: _read_labels(image, root, lines, source), images):
            entries += [item for item in read if isinstance(item, Entry)]
            problems += [item for item in read if isinstance(item, Problem)]
    problems += [*_orphans(images, root), *undeclared_keypoints(entries)]
    return Listing(root, entries, problems, names_regions=True)


def read_yolo_folder(names: Sequence[str], root: str, source: Source) -> Listing | None:
    """As CVAT, Label Studio and labelImg export it, without a `data.yaml`. None if the folder is not such a one."""
    class_lists = [name for name in names if _CLASS_LISTS.search(name)]
    texts = [name for name in names if name.lower().endswith(".txt") and name not in class_lists]
    if not (class_lists and match_by_name([name for name in names if has_image_name(name)], texts)):
        return None
    classes, *others = {tuple(map(str.strip, read_text(f"{root}/{name}").strip().splitlines())) for name in class_lists}
    if others:
        raise InputError(f"{root} holds lists of classes that differ. Number the classes alike, and keep one list.")
    lines = Lines({str(number): name for number, name in enumerate(classes) if name})
    image_lists = [name for name in texts if side_of(posixpath.basename(name)[: -len(".txt")])]
    used = {*class_lists, *image_lists}
    sidecars = Sidecars("YOLO label", [name for name in texts if name not in used], lines.parse)
    listing = read_sidecars(sidecars, [name for name in names if name not in used], root, source)
    entries = without_lone_side(_with_listed_sides(listing.entries, image_lists, root))
    return replace(listing, entries=entries, problems=listing.problems + undeclared_keypoints(entries))


def _with_listed_sides(entries: list[Entry], image_lists: Sequence[str], root: str) -> list[Entry]:
    sides = dict[str, str]()
    for name in image_lists:
        sides |= dict.fromkeys(_lines(f"{root}/{name}"), side_of(posixpath.basename(name)[: -len(".txt")]))
    meant = find_files(set(sides), root) if sides else {}
    sides = {meant.get(line, [posixpath.normpath(line)])[0]: side for line, side in sides.items()}
    return [replace(entry, split=entry.split or sides.get(entry.image, "")) for entry in entries]


def _listed_images(document: Any, bases: list[str], root: str) -> tuple[list[Entry], list[Problem]]:
    images, problems, has_lists = list[Entry](), list[Problem](), False
    for key, places in document.items():
        side = SIDES.get(key.casefold())
        # CVAT names a list for each of its subsets, whatever that is called.
        if places in ("", "null", "~") or not (side or places == f"{key}.txt"):
            continue
        for place in places if isinstance(places, list) else [places]:
            found = next(filter(None, _candidates(place, bases)), None) if isinstance(place, str) else None
            has_lists |= str(place).lower().endswith(".txt")
            # Roboflow names a test folder even where the export has none.
            if found is None and side == "test":
                problems.append(Problem(_NO_TEST, severity="warning"))
            elif found is None:
                problems.append(Problem(f"The data file's '{key}' names no images. Correct it, or set data.root."))
            for file in found or ():
                name = posixpath.relpath(file.replace("s3://", "/"), root.replace("s3://", "/"))
                if has_image_name(name):
                    images.append(Entry(name, NO_LESION, split=side or ""))
                elif not name.endswith(".txt"):
                    problems.append(Problem(SKIPPED, name, severity="note"))
    # A label file is found by its image's path, so that has to be right first.
    images, respelled = relocate(images, root) if has_lists else (images, [])
    return images, problems + respelled


def _keypoint_numbers(document: Any, uri: str) -> int:
    try:
        points, numbers = map(int, document.get("kpt_shape", (0, 0)))
    except (TypeError, ValueError):
        raise InputError(f"{uri} has a kpt_shape that is not two numbers, such as [4, 3].") from None
    return points * numbers


def _class_names(document: Any, uri: str) -> dict[str, str]:
    names = document.get("names") if isinstance(document, dict) else None
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not (isinstance(names, dict) and names and all(isinstance(name, str) and name for name in names.values())):
        raise InputError(f"{uri} is not a YOLO data file, which has 'train', 'val' and a list of classes in 'names'.")
    return names


def _candidates(place: str, bases: list[str]) -> Iterator[list[str]]:
    """The files of a folder or a list, for each place where it may be."""
    place = place.replace("\\", "/")
    parts = place.split("/")
    # Roboflow's paths start with a stray `../` or with the project's name, and others with another machine's folders.
    shorter = ["/".join(parts[start:]) for start in range(1, len(parts))]
    sides = {side_of(part) for part in parts[-2:]} - {""}
    shorter = [one for one in shorter if one and sides <= set(map(side_of, one.split("/"))) and (sides or "." in one)]
    tried = [(one, base) for base in bases for one in (place.removeprefix("../"), place)]
    for one, base in (*tried, *((one, bases[-1]) for one in shorter)):
        uri = storage.resolve(one, base)
        if not uri.lower().endswith(".txt"):
            yield [f"{uri}/{name}" for name in list_folder(uri)]
        elif storage.exists(uri):
            yield [storage.resolve(line, f"{uri}/.." if line.startswith("./") else base) for line in _lines(uri)]


def _lines(uri: str) -> list[str]:
    return [line.strip().replace("\\", "/") for line in read_text(uri).splitlines() if line.strip()]


def _label_file(image: str, root: str) -> str:
    return posixpath.splitext("/labels/".join(storage.resolve(image, root).rsplit("/images/", 1)))[0] + ".txt"


def _read_labels(image: Entry, root: str, lines: Lines, source: Source) -> list[Entry | Problem]:
    file = _label_file(image.image, root)
    if not storage.exists(file):
        # A missing image is named as such when it is opened.
        is_kept = source.unannotated == "negative" or not storage.exists(storage.resolve(image.image, root))
        return [image if is_kept else Problem(NO_ANNOTATION.format("label"), image.image)]
    try:
        return lines.parse(read_text(file), image)
    except InputError as error:
        return [Problem(str(error), image.image)]


def _orphans(images: list[Entry], root: str) -> list[Problem]:
    used = {_label_file(image.image, root) for image in images}
    cause = "the label file belongs to no listed image, and is skipped; add its image"
    return [
        Problem(cause, f"{folder}/{name}".removeprefix(f"{root}/"), severity="warning")
        for folder in sorted({file.rpartition("/")[0] for file in used if "/labels/" in file})
        for name in list_folder(folder)
        if re.fullmatch(r"[^/]*\.txt", name) and name != "classes.txt" and f"{folder}/{name}" not in used
    ]
