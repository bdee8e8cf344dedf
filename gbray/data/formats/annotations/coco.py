"""COCO's JSON, in one file or in one for each side of a split."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data.dataset import Problem
from gbray.data.files import read_text
from gbray.data.formats.annotations.shapes import MALFORMED, bounds, patient_in, with_box
from gbray.data.pixels.run_lengths import CocoRuns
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
        side, year = next((word for word in reversed(words) if word[0] in SIDES), ("", ""))
        try:
            found, faults = _entries(json.loads(read_text(f"{folder}/{file}")), SIDES.get(side, ""))
        except (InputError, json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{folder}/{file} is not a readable JSON file: {error}") from None
        except MALFORMED:
            raise InputError(
                f"{folder}/{file} is not a COCO file, which lists 'images' (id, file_name), 'categories' (id, name) "
                "and 'annotations' (image_id, category_id, bbox)."
            ) from None
        beside = posixpath.dirname(file) if source.root == "." else ""
        # CVAT's folders have the subsets' own spelling.
        subset = re.sub(r"^(instances|person_keypoints)_|\.json$", "", posixpath.basename(file))
        splits = filter(None, dict.fromkeys([subset, side + year, subset.rpartition("_")[2]]))
        below = [place for split in splits for place in (f"images/{split}", f"{split}/images", split)]
        below = ["", "images", *below, "data"]
        starts = [beside, "", posixpath.dirname(beside), *([".."] if source.root == "." else [])]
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
        patient = patient_in(image)
        plain = Entry(image["file_name"].replace("\\", "/"), NO_LESION, patient, size=size, split=split)
        own = annotations.pop(str(image["id"]), [])
        try:
            entries += [_mark(plain, annotation, classes) for annotation in own] or [plain]
        except InputError as error:
            problems.append(Problem(str(error), plain.image))
    if annotations:
        count = sum(map(len, annotations.values()))
        problems.append(Problem(f"{count} annotations belong to images that the COCO file does not list. Add them."))
    return entries, problems


def _mark(image: Entry, annotation: Any, classes: dict[str, str]) -> Entry:
    if str(annotation["category_id"]) not in classes:
        raise InputError("an annotation has a category that 'categories' lacks; add it")
    label, drawn = classes[str(annotation["category_id"])], annotation.get("segmentation")
    polygons = drawn if isinstance(drawn, list) else []
    outlines = tuple(tuple(map(float, polygon)) for polygon in polygons if len(polygon) >= 6 and len(polygon) % 2 == 0)
    image = replace(image, label=label, outlines=outlines, packed=_runs(drawn) if isinstance(drawn, dict) else None)
    degrees = _rotation(annotation)
    # A polygon or a mask already lies as it was turned.
    if annotation.get("bbox") and not (degrees and (outlines or image.packed)):
        if len(annotation["bbox"]) == 5:
            raise InputError("a bbox has a fifth number, for a turn that tools count differently; export polygons")
        x, y, width, height = map(float, annotation["bbox"])
        return with_box(image, label, (x, y, x + width, y + height), degrees)
    if outlines:
        return replace(image, box=bounds(np.concatenate(outlines)), may_overhang=bool(degrees))
    if image.packed:
        return image
    raise InputError("an annotation has neither a bbox, a polygon nor a mask; export it with its box")


def _rotation(annotation: Any) -> float:
    """CVAT's, in degrees clockwise about the box's centre."""
    attributes = annotation.get("attributes")
    return float((attributes if isinstance(attributes, dict) else {}).get("rotation") or 0)


def _runs(mask: Any) -> CocoRuns:
    counts = mask["counts"]
    return CocoRuns(tuple(map(int, mask["size"])), counts if isinstance(counts, str) else tuple(map(int, counts)))
