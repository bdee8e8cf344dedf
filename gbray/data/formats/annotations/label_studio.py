"""Label Studio's own JSON export: a list of tasks, each an image with its annotations."""

import json
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data.dataset import Problem
from gbray.data.files import read_text
from gbray.data.formats.annotations.shapes import MALFORMED, patient_in, with_box, with_ellipse, with_polygon
from gbray.data.formats.folders import has_image_name
from gbray.data.pixels.run_lengths import BrushRuns
from gbray.data.source import LESION, NO_LESION, Entry, Listing, Source

_SHAPES = ("rectangle", "polygon", "ellipse", "brush")
_UNANNOTATED = "the task has no annotation; submit one, or set data.unannotated=negative if it shows no lesion"
_SEVERAL = "the task has several annotations; mark one as ground truth, or delete the others"
_LEFT_OUT = "a result that is neither a region nor a choice, such as a key point or a text, is left out"


def is_label_studio(text: str) -> bool:
    return text.lstrip().startswith("[") and '"data"' in text and '"annotations"' in text


def read_label_studio(uri: str, source: Source) -> Listing:
    entries, problems, has_choices = list[Entry](), list[Problem](), False
    try:
        for task in json.loads(read_text(uri)):
            image = Entry(_image_path(task["data"]), NO_LESION, patient_in(task["data"]))
            try:
                results = _results(task, source)
                marks = _marks(image, results)
                choice = _choice(results)
            except InputError as error:
                problems.append(Problem(str(error), image.image))
                continue
            # A choice is a diagnosis of the whole image, and its regions are then of that class, as in a manifest.
            entries += [replace(entry, label=choice or entry.label) for entry in marks or [image]]
            has_choices |= bool(choice and marks)
            if any(not result["type"].startswith((*_SHAPES, "labels", "choices")) for result in results):
                problems.append(Problem(_LEFT_OUT, image.image, severity="warning"))
    except (InputError, *MALFORMED):
        raise InputError(f"{uri} is not a whole Label Studio export of images. Export it again as JSON.") from None
    root = storage.resolve(source.root, storage.resolve("..", uri))
    names_regions = not has_choices and any(entry.box or entry.packed for entry in entries)
    return Listing(root, entries, problems, names_regions=names_regions)


def _image_path(data: Any) -> str:
    """A path on Label Studio's server. Nothing is fetched from there: the file is looked for beside the export."""
    urls = [urlsplit(value.replace("\\", "/")) for value in data.values() if isinstance(value, str)]
    paths = [parse_qs(url.query).get("d", [unquote(url.path)])[0] for url in urls]
    (path,) = [path for path in paths if has_image_name(path)]
    return path


def _results(task: Any, source: Source) -> list[Any]:
    annotations = [one for one in task["annotations"] if not one.get("was_cancelled")]
    annotations = [one for one in annotations if one.get("ground_truth")] or annotations
    if len(annotations) > 1:
        raise InputError(_SEVERAL)
    if not (annotations or source.unannotated == "negative"):
        raise InputError(_UNANNOTATED)
    return annotations[0]["result"] if annotations else []


def _choice(results: list[Any]) -> str:
    # A choice about one region has that region's id.
    regions = {result.get("id") for result in results if result["type"].startswith(_SHAPES)} - {None}
    own = [result for result in results if result["type"] == "choices" and result.get("id") not in regions]
    choices = {str(choice) for result in own for choice in result["value"]["choices"]}
    if len(choices) > 1:
        raise InputError("the image has several choices, and one class is needed; list the classes in a manifest")
    return choices.pop() if choices else ""


def _marks(image: Entry, results: list[Any]) -> list[Entry]:
    # A project with a separate list of labels gives a region two results, with one id.
    labels = {result.get("id"): result["value"]["labels"] for result in results if result["type"] == "labels"}
    marks = []
    for result in results:
        if result["type"].startswith(_SHAPES):
            own = result["value"].get(result["type"]) or labels.get(result.get("id")) or [LESION]
            if len(own) > 1:
                raise InputError("a region has several labels, and one class is needed; keep the right one")
            marks.append(_mark(image, str(own[0]), result))
    if results and not marks and not any(result["type"] == "choices" for result in results):
        raise InputError("the image has neither regions nor a choice, but only key points or texts; draw its lesions")
    return marks


def _mark(image: Entry, label: str, result: Any) -> Entry:
    kind, value = result["type"], result["value"]
    size = int(result["original_width"]), int(result["original_height"])
    image, percent = replace(image, size=size), np.divide(size, 100)
    if kind.startswith("brush"):
        return replace(image, label=label, packed=BrushRuns(bytes(list(value["rle"]))), is_piece=True)
    if kind.startswith("polygon"):
        return with_polygon(image, label, np.array(value["points"], float) * percent)
    x, y = (percent * [value["x"], value["y"]]).tolist()
    degrees = float(value.get("rotation") or 0)
    if kind.startswith("ellipse"):
        return with_ellipse(image, label, (x, y), (percent * [value["radiusX"], value["radiusY"]]).tolist(), degrees)
    width, height = (percent * [value["width"], value["height"]]).tolist()
    return with_box(image, label, (x, y, x + width, y + height), degrees, about=(x, y))
