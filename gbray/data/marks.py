"""An image's masks, boxes and outlines, checked against it and cut to its window."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from gbray.core.errors import InputError
from gbray.data.dataset import Box, Mark
from gbray.data.pixels.images import open_mask, region_parts
from gbray.data.pixels.masks import BACKGROUND, class_regions, marked_region
from gbray.data.pixels.outlines import fill_outlines, is_line
from gbray.data.pixels.viewport import Viewport
from gbray.data.source import LESION, NO_LESION, Entry

_ROUNDING_PIXELS = 1
_SMALLEST_SIDE = 3
_FILLED = "the mask is a thin, closed line, so its inside is the region; data.mask_outlines=keep keeps the line alone"
_LINE = "the mask is a thin line that encloses nothing; close it if it is an outline, or set data.mask_outlines=keep"
_TINY = "a marked region is under 3 pixels wide and high, as from a stray click; draw it again"
_JOINED = "masks or drawings of one class overlap, and are taken for one lesion"
_OVERLAP = "annotations of one class overlap, and each counts as a lesion; join them if they are pieces of one"
_SWAPPED = "the mask's rows and columns are swapped against the image's; save it transposed, or as PNG"


@dataclass
class Marking:
    """All that is drawn on one frame."""

    viewport: Viewport
    mask_classes: Mapping[str, str]
    read: Callable[[str], bytes]
    mask_values: Sequence[str] = ()
    fills_outlines: bool = True
    marks: set[Mark] = field(default_factory=set)
    regions: dict[str, np.ndarray] = field(default_factory=dict)
    changes: set[str] = field(default_factory=set)
    warnings: set[str] = field(default_factory=set)
    unnamed_values: set[str] = field(default_factory=set)
    """The values in masks, where no option says what they mean."""
    mixes_values: bool = False
    """Whether one mask holds several of those."""

    @property
    def shape(self) -> tuple[int, int]:
        """The whole frame's height and width."""
        return self.viewport.frame[::-1]

    def add(self, entry: Entry) -> None:
        if entry.size and entry.size != self.shape[::-1]:
            raise InputError("the annotation was drawn on an image of another size; export both at the same size")
        for name in entry.masks:
            self._add_mask_file(self.read(name), entry.label)
        if entry.box and entry.masks:
            self.changes.add("the row's mask takes the place of its box")
        elif entry.box:
            self._add_shape(entry, entry.box)
        elif entry.packed:
            self._add_mask(entry.packed.region(self.shape), entry.label, entry.is_piece)
        if any(max(x1 - x0, y1 - y0) < _SMALLEST_SIDE for (x0, y0, x1, y1), _ in self.marks):
            self.warnings.add(_TINY)

    def label(self, entries: Sequence[Entry]) -> str:
        """An image with lesions of several classes takes the class of its largest."""
        given = {entry.label for entry in entries} - {""}
        if len(given) == 1:
            return given.pop()
        is_drawn_twice = len({mark.box for mark in self.marks}) < len(self.marks)
        if given and (given != {mark.label for mark in self.marks} or is_drawn_twice):
            raise InputError("the image's rows disagree on its label; keep the right one")
        areas = [((x1 - x0) * (y1 - y0), label) for (x0, y0, x1, y1), label in self.marks]
        return max(areas)[1] if areas else NO_LESION

    def whole_regions(self) -> dict[str, np.ndarray]:
        """By class, the masks and outlines, with the boxes that have neither. Empty where there are only boxes."""
        if not (self.regions and self.marks):
            return {}
        drawn = np.any(list(self.regions.values()), 0)
        for mark in sorted(self.marks):
            if not drawn[mark.place].any():
                drawn[mark.place] = self.regions.setdefault(mark.label, np.zeros_like(drawn))[mark.place] = True
        return {label: region for label, region in sorted(self.regions.items()) if region.any()}

    def region(self) -> np.ndarray:
        """All that is marked, of any class."""
        if regions := self.whole_regions():
            return np.any(list(regions.values()), 0)
        region = np.zeros(self.viewport.size[::-1], bool)
        for mark in self.marks:
            region[mark.place] = True
        return region

    def _add_mask_file(self, content: bytes, label: str) -> None:
        regions = self._regions(content, label)
        # A thin wall around another class is a region of its own.
        is_alone = len(regions) == 1
        for name, region in regions.items():
            self._check_mask(region)
            self._add_mask(self._filled(region) if self.fills_outlines and is_alone else region, name, is_piece=True)

    def _regions(self, content: bytes, label: str) -> dict[str, np.ndarray]:
        try:
            mask = open_mask(content)
            if self.mask_classes:
                return class_regions(mask, self.mask_classes)
            if self.mask_values:
                (region,) = class_regions(mask, dict.fromkeys(self.mask_values, LESION), BACKGROUND).values()
            else:
                region, values = marked_region(mask)
                self.unnamed_values |= values
                self.mixes_values |= len(values) > 1
            return {label or LESION: region}
        except InputError as error:
            raise InputError(f"its mask cannot be used: {error}") from None

    def _check_mask(self, whole: np.ndarray) -> None:
        if whole.shape != self.shape:
            if whole.shape[::-1] == self.shape:
                raise InputError(_SWAPPED)
            raise InputError("the mask and the image differ in size; export them at the same size")
        if all(edge.all() for edge in (whole[0], whole[-1], whole[:, 0], whole[:, -1])) and not whole.all():
            raise InputError("the mask marks the whole border, so it looks inverted; draw the region on black")

    def _filled(self, region: np.ndarray) -> np.ndarray:
        filled = fill_outlines(region)
        if filled is not region:
            self.warnings.add(_FILLED)
        elif is_line(region):
            self.warnings.add(_LINE)
        return filled

    def _add_mask(self, whole: np.ndarray, label: str, is_piece: bool) -> None:
        region = self._cut(whole)
        boxes, kept = region_parts(region)
        if not np.array_equal(kept, region):
            self.changes.add("a speck in the mask, far smaller than its largest part, is ignored")
        self.marks |= {Mark(box, label) for box in boxes}
        self._add_region(kept, label, is_piece)

    def _add_shape(self, entry: Entry, corners: Box) -> None:
        scale, label = np.array(self.shape[::-1] if entry.in_shares else (1, 1)), entry.label or LESION
        box = np.multiply(corners, np.tile(scale, 2))
        self._add_box(box.clip(0, self.shape[::-1] * 2) if entry.may_overhang else box, label)
        if entry.packed:
            region = self._cut(entry.packed.region(self.shape))
        elif entry.outlines:
            region = self._drawn([np.reshape(outline, (-1, 2)) * scale for outline in entry.outlines])
        else:
            return
        self._add_region(region, label, entry.is_piece)

    def _add_box(self, corners: np.ndarray, label: str) -> None:
        frame = corners.clip(0, self.shape[::-1] * 2)
        if not np.abs(frame - corners).max() < _ROUNDING_PIXELS:
            raise InputError("the box reaches outside the image; draw it on the image as it is, upright and unscaled")
        if not (frame[2:] > frame[:2]).all():
            raise InputError("the box is empty; draw it again")
        cut = frame.clip(self.viewport.window[:2] * 2, self.viewport.window[2:] * 2)
        self._check_inside((cut[2:] - cut[:2]).prod(), (frame[2:] - frame[:2]).prod())
        # Shares of a side come back as 11.999998 for 12.
        box: Box = tuple(self.viewport.from_source(cut).round(2).tolist())
        self.marks.add(Mark(box, label))

    def _drawn(self, polygons: list[np.ndarray]) -> np.ndarray:
        """By COCO's rule, which keeps a polygon's area. OpenCV would add every pixel that its edges touch."""
        from pycocotools import mask

        corners = [np.nan_to_num(polygon).clip(0, self.shape[::-1]).ravel().tolist() for polygon in polygons]
        return self.viewport.cut(
            np.ascontiguousarray(mask.decode(mask.merge(mask.frPyObjects(corners, *self.shape))) > 0)
        )

    def _add_region(self, region: np.ndarray, label: str, is_piece: bool) -> None:
        if label not in self.regions:
            self.regions[label] = region
            return
        shared = region & self.regions[label]
        self.regions[label] = self.regions[label] | region
        if shared.any() and is_piece:
            self._join(shared, label)
        elif shared.any():
            self.warnings.add(_OVERLAP)

    def _join(self, shared: np.ndarray, label: str) -> None:
        """One box, in the place of its pieces' boxes, for each lesion that holds some of `shared`."""
        _, parts, stats, _ = cv2.connectedComponentsWithStats(self.regions[label].astype(np.uint8), connectivity=8)
        for part in np.unique(parts[shared]):
            x, y, width, height = stats[part, :4]
            low, high = np.array([x, y]) - _ROUNDING_PIXELS, np.array([x + width, y + height]) + _ROUNDING_PIXELS
            own = (mark for mark in self.marks if mark.label == label)
            pieces = {mark for mark in own if (mark.box[:2] >= low).all() and (mark.box[2:] <= high).all()}
            if len(pieces) > 1:
                x0, y0, x1, y1 = zip(*(mark.box for mark in pieces), strict=True)
                self.marks = self.marks - pieces | {Mark((min(x0), min(y0), max(x1), max(y1)), label)}
                self.changes.add(_JOINED)

    def _cut(self, whole: np.ndarray) -> np.ndarray:
        x0, y0, x1, y1 = self.viewport.window
        self._check_inside(int(np.count_nonzero(whole[y0:y1, x0:x1])), int(np.count_nonzero(whole)))
        return self.viewport.cut(whole)

    def _check_inside(self, inside: float, whole: float) -> None:
        if whole and not inside:
            raise InputError(
                "a mask or box lies outside the ultrasound region or data.crop; draw it on the whole frame"
            )
        if inside < whole:
            self.changes.add("a mask or box is trimmed to the ultrasound region or to data.crop")
