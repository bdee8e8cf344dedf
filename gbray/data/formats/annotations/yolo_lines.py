"""The lines of a YOLO label file: a box, a box with keypoints, or a polygon."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gbray.core.errors import InputError
from gbray.data.dataset import Problem
from gbray.data.formats.annotations.shapes import bounds
from gbray.data.source import Entry

_LARGEST_SHARE = 1.5
_VISIBILITIES = {0, 1, 2}
_KEYPOINTS = "the keypoints in its label file are ignored, and their boxes are used"
_UNDECLARED = (
    "The label files seem to hold boxes with keypoints, which would be read as polygons. "
    "Add kpt_shape: [{}, 2] to a data.yaml."
)
_SIXTH_NUMBER = (
    "a line of its label file has a sixth number, such as a confidence or an angle; "
    "remove it, or give a turned box as its four corners"
)


@dataclass(frozen=True)
class Lines:
    names: Mapping[str, str]
    keypoint_numbers: int = 0
    """How many numbers follow each box, by the data file's `kpt_shape`."""

    def parse(self, text: str, image: Entry) -> list[Entry | Problem]:
        image, found = replace(image, in_shares=True), list[Entry | Problem]()
        for line in filter(str.strip, text.splitlines()):
            label, numbers = self._split(line)
            if self._has_keypoints(numbers):
                numbers = numbers[:4]
                found.append(Problem(_KEYPOINTS, image.image, severity="note"))
            found.append(_mark(replace(image, label=label), numbers))
        return list(dict.fromkeys(found)) or [image]

    def _split(self, line: str) -> tuple[str, list[float]]:
        try:
            kind, *numbers = map(float, line.split())
        except ValueError:
            numbers = []
        if len(numbers) < 4 or not math.isfinite(sum(numbers)):
            raise _malformed()
        if f"{kind:g}" not in self.names:
            raise InputError("its label file has a class number that 'names' or classes.txt lacks; add the class")
        return self.names[f"{kind:g}"], numbers

    def _has_keypoints(self, numbers: list[float]) -> bool:
        if self.keypoint_numbers and len(numbers) not in (4, 4 + self.keypoint_numbers):
            raise InputError("a line of its label file does not fit the data file's kpt_shape; correct one of them")
        if self.keypoint_numbers or len(numbers) == 4:
            return len(numbers) > 4
        # Each keypoint's third number says whether it is visible. A polygon has no 2, and an even count.
        is_triples = len(numbers) % 3 == 1 and set(numbers[6::3]) <= _VISIBILITIES
        return is_triples and (2 in numbers[6::3] or len(numbers) % 2 == 1)


def undeclared_keypoints(entries: Sequence[Entry]) -> list[Problem]:
    """An error, if most polygons read better as a box and the points inside it."""
    polygons = [outline for entry in entries for outline in entry.outlines]
    if len({len(polygon) for polygon in polygons}) != 1 or 2 * sum(map(_is_box_with_points, polygons)) <= len(polygons):
        return []
    return [Problem(_UNDECLARED.format(len(polygons[0]) // 2 - 2))]


def _is_box_with_points(numbers: Sequence[float]) -> bool:
    x, y, width, height = numbers[:4]

    def is_inside(across: float, down: float) -> bool:
        return abs(across - x) <= 0.55 * width and abs(down - y) <= 0.55 * height

    # In a real polygon the second corner lies near the first, so inside that "box" as well.
    return all(map(is_inside, numbers[4::2], numbers[5::2])) and not is_inside(width, height)


def _mark(image: Entry, numbers: list[float]) -> Entry:
    if len(numbers) % 2:
        raise InputError(_SIXTH_NUMBER) if len(numbers) == 5 else _malformed()
    if max(numbers) > _LARGEST_SHARE:
        raise InputError("its label file is in pixels; give shares of the image's width and height, from 0 to 1")
    if len(numbers) == 4:
        x, y, width, height = numbers
        return replace(image, box=(x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    # A turned box has four corners, which may pass the image's edge.
    box = bounds(list(zip(numbers[::2], numbers[1::2], strict=True)))
    return replace(image, box=box, outlines=(tuple(numbers),), may_overhang=len(numbers) == 8)


def _malformed() -> InputError:
    return InputError("a line of its label file is neither 'class x y width height' nor a polygon; export it again")
