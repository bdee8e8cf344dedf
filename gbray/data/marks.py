"""An image's masks, boxes and outlines, checked against it and cut to its window."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from gbray.core.errors import InputError
from gbray.data.dataset import Box, Mark
from gbray.data.pixels.images import read_mask, region_boxes, without_specks
from gbray.data.pixels.masks import class_regions, mask_values
from gbray.data.pixels.viewport import Viewport
from gbray.data.source import LESION, NO_LESION, Entry

_ROUNDING_PIXELS = 1


@dataclass
class Marking:
    """All that is drawn on one frame."""

    viewport: Viewport
    mask_classes: Mapping[str, str]
    read: Callable[[str], bytes]
    marks: set[Mark] = field(default_factory=set)
    regions: dict[str, np.ndarray] = field(default_factory=dict)
    changes: set[str] = field(default_factory=set)
    unnamed_values: set[str] = field(default_factory=set)
    """The values in masks to which nothing gives a class."""

    @property
    def shape(self) -> tuple[int, int]:
        """The whole frame's height and width."""
        return self.viewport.frame[::-1]

    def add(self, entry: Entry) -> None:
        if entry.size and entry.size != self.shape[::-1]:
            raise InputError("the annotation was drawn on an image of another size; export both at the same size")
        for name in entry.masks:
            for label, region in self._regions(self.read(name), entry.label).items():
                self._add_mask(region, label)
        if entry.box and entry.masks:
            self.changes.add("the row's mask takes the place of its box")
        elif entry.box:
            scale = np.array(self.shape[::-1] if entry.in_shares else (1, 1))
            self._add_box(np.multiply(entry.box, np.tile(scale, 2)), entry.label)
            if entry.outlines:
                self._add_outlines([np.reshape(outline, (-1, 2)) * scale for outline in entry.outlines], entry.label)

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
        for (x0, y0, x1, y1), label in sorted(self.marks):
            inside = np.s_[int(y0) : int(np.ceil(y1)), int(x0) : int(np.ceil(x1))]
            if not drawn[inside].any():
                drawn[inside] = self.regions.setdefault(label, np.zeros_like(drawn))[inside] = True
        return {label: region for label, region in sorted(self.regions.items()) if region.any()}

    def _regions(self, mask: bytes, label: str) -> dict[str, np.ndarray]:
        try:
            if self.mask_classes:
                return class_regions(mask, self.mask_classes)
            if not label:
                self.unnamed_values |= mask_values(mask)
            return {label or LESION: read_mask(mask)}
        except InputError as error:
            raise InputError(f"its mask cannot be used: {error}") from None

    def _add_mask(self, whole: np.ndarray, label: str) -> None:
        if whole.shape != self.shape:
            raise InputError("the mask and the image differ in size; export them at the same size")
        if all(edge.all() for edge in (whole[0], whole[-1], whole[:, 0], whole[:, -1])) and not whole.all():
            raise InputError("the mask marks the whole border, so it looks inverted; draw the region on black")
        x0, y0, x1, y1 = self.viewport.window
        self._check_inside(int(np.count_nonzero(whole[y0:y1, x0:x1])), int(np.count_nonzero(whole)))
        region = self.viewport.cut(whole)
        kept = without_specks(region)
        if not np.array_equal(kept, region):
            self.changes.add("a speck in the mask, far smaller than its largest part, is ignored")
        self.marks |= {Mark(box, label) for box in region_boxes(kept)}
        self.regions[label] = self.regions.get(label, False) | kept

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

    def _add_outlines(self, polygons: list[np.ndarray], label: str) -> None:
        canvas = np.zeros(self.shape, np.uint8)
        for polygon in polygons:
            # OpenCV's coordinates are those of pixels' centres.
            corners = np.nan_to_num(polygon - 0.5).clip(0, self.shape[::-1])
            cv2.fillPoly(canvas, [np.rint(corners * 16).astype(np.int32)], 1, shift=4)
        self.regions[label] = self.regions.get(label, False) | self.viewport.cut(canvas > 0)

    def _check_inside(self, inside: float, whole: float) -> None:
        if whole and not inside:
            raise InputError("a mask or box lies outside the ultrasound region; draw it on the whole frame")
        if inside < whole:
            self.changes.add("a mask or box is trimmed to the ultrasound region")
