"""COCO's JSON, in one file or in one for each side of a split."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data.dataset import Problem
from gbray.data.files import read_text
from gbray.data.source import NO_LESION, SIDES, Entry, Listing, Source

_SECTIONS = ("images", "annotations", "categories")
_TRIED_IMAGES = 8


def is_coco(uri: str) -> bool:
    text = read_text(uri)
    return all(f'"{section}"' in text for section in _SECTIONS)


def read_coco(folder: str, files: Sequence[str], source: Source) -> Listing:
    """Where there are several files, their paths below `folder` say which side each is."""
    root, entries, problems = storage.resolve(source.root, folder), list[Entry](), list[Problem]()
    for file in files:
        words = re.findall(r"([a-z]+)(\d*)", file.lower()) if len(files) > 1 else []
        side, year = next((word for word in words if word[0] in SIDES), ("", ""))
        try:
            found, faults = _entries(json.loads(read_text(f"{folder}/{file}")), SIDES.get(side, ""))
        except (InputError, json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{folder}/{file} is not a readable JSON file: {error}") from None
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
            raise InputError(
                f"{folder}/{file} is not a COCO file, which lists 'images' (id, file_name), 'categories' (id, name) "
                "and 'annotations' (image_id, category_id, bbox)."
            ) from None
        beside = posixpath.dirname(file) if source.root == "." else ""
        split = side + year or re.sub(r".*_|\.json$", "", posixpath.basename(file))
        below = ["", "images", split, f"images/{split}", f"{split}/images", "data"]
        starts = [beside, "", *([".."] if source.root == "." else [])]
        start = _image_folder([posixpath.join(one, other) for one in starts for other in below], found, root)
        entries += [replace(entry, image=posixpath.join(start, entry.image)) for entry in found]
        problems += faults
    return Listing(root, entries, problems, names_regions=True)


def _image_folder(candidates: list[str], entries: list[Entry], root: str) -> str:
    tried = list(dict.fromkeys(entry.image for entry in entries))[:_TRIED_IMAGES]
    for folder in candidates:
        if any(storage.exists(storage.resolve(posixpath.join(folder, image), root)) for image in tried):
            return folder
    return candidates[0]


def _entries(document: Any, split: str) -> tuple[list[Entry], list[Problem]]:
    classes = {str(category["id"]): str(category["name"]) for category in document["categories"]}
    annotations = defaultdict(list)
    for annotation in document["annotations"]:
        annotations[str(annotation["image_id"])].append(annotation)
    if len({str(image["id"]) for image in document["images"]}) < len(document["images"]):
        raise InputError("two images have the same id, so their annotations cannot be told apart")
    entries, problems = [], []
    for image in document["images"]:
        size = (int(image["width"]), int(image["height"])) if image.get("width") and image.get("height") else None
        patient = next((str(image[key]) for key in ("patient", "patient_id") if image.get(key) is not None), "")
        plain = Entry(image["file_name"].replace("\\", "/"), NO_LESION, patient, size=size, split=split)
        own = annotations.pop(str(image["id"]), [])
        try:
            entries += [_mark(plain, annotation, classes) for annotation in own] or [plain]
        except InputError as error:
            problems.append(Problem(str(error), plain.image))
        if any(isinstance(annotation.get("segmentation"), dict) for annotation in own):
            problems.append(Problem("a run-length mask is replaced by its box", plain.image, severity="note"))
    if annotations:
        count = sum(map(len, annotations.values()))
        problems.append(Problem(f"{count} annotations belong to images that the COCO file does not list. Add them."))
    return entries, problems


def _mark(image: Entry, annotation: Any, classes: dict[str, str]) -> Entry:
    if str(annotation["category_id"]) not in classes:
        raise InputError("an annotation has a category that 'categories' lacks; add it")
    polygons = annotation["segmentation"] if isinstance(annotation.get("segmentation"), list) else []
    outlines = tuple(tuple(map(float, polygon)) for polygon in polygons if len(polygon) >= 6 and len(polygon) % 2 == 0)
    if annotation.get("bbox"):
        x, y, width, height = map(float, annotation["bbox"])
        box = (x, y, x + width, y + height)
    elif outlines:
        across, down = ([number for outline in outlines for number in outline[axis::2]] for axis in (0, 1))
        box = (min(across), min(down), max(across), max(down))
    else:
        raise InputError("an annotation has neither a bbox nor a polygon; export it with its box")
    return replace(image, label=classes[str(annotation["category_id"])], box=box, outlines=outlines)
