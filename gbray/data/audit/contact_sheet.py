"""A contact sheet: what a model will see of each class, with its boxes."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from gbray.data.audit.shortcuts import SIZE
from gbray.data.dataset import Sample, decode
from gbray.data.pixels.images import as_rgb, resize

_TILE, _CAPTION, _GAP = 192, 28, 4
_COLUMNS, _ROWS = 8, 6
_MOST_CLASSES = 24
_COLOURS = ((86, 180, 233), (230, 159, 0), (0, 200, 140), (240, 228, 66), (224, 121, 187), (213, 94, 0))
_PAPER = (48, 48, 48)


def contact_sheet(samples: Sequence[Sample]) -> np.ndarray:
    """RGB, with rows of each class. Each starts with the class's smallest and largest picture, where odd ones are."""
    by_label = defaultdict(list)
    for sample in samples:
        by_label[sample.label].append(sample)
    labels = sorted(by_label)[:_MOST_CLASSES]
    classes = sorted({mark.label for sample in samples for mark in sample.marks})
    rows = []
    for label in labels:
        by_size = sorted(by_label[label], key=lambda sample: sample.traits.get(SIZE, ()))
        chosen = list(dict.fromkeys([by_size[0], by_size[-1], *by_label[label]]))
        chosen = chosen[: _COLUMNS * max(1, _ROWS // len(labels))]
        rows += [chosen[start : start + _COLUMNS] for start in range(0, len(chosen), _COLUMNS)]
    sheet = Image.new("RGB", (_COLUMNS * (_TILE + _GAP), len(rows) * (_TILE + _CAPTION)), _PAPER)
    for down, row in enumerate(rows):
        for across, (sample, pixels) in enumerate(zip(row, decode(row), strict=True)):
            sheet.paste(_tile(sample, pixels, classes), (across * (_TILE + _GAP), down * (_TILE + _CAPTION)))
    return np.asarray(sheet)


def _tile(sample: Sample, pixels: np.ndarray, classes: list[str]) -> Image.Image:
    scale = _TILE / max(pixels.shape[:2])
    width, height = (max(1, round(side * scale)) for side in pixels.shape[1::-1])
    picture = as_rgb(resize(pixels, width, height)).copy()
    if sample.masks and (region := sample.region(pixels.shape)) is not None:
        shrunk = (resize(region.astype(np.uint8) * 255, width, height) > 127).astype(np.uint8)
        outlines = cv2.findContours(shrunk, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(picture, outlines, -1, (255, 80, 80))
    tile = Image.new("RGB", (_TILE, _TILE + _CAPTION), _PAPER)
    tile.paste(Image.fromarray(picture), (0, _CAPTION))
    draw = ImageDraw.Draw(tile)
    for box, label in sample.marks:
        corners = np.multiply(box, scale) + np.array([0, _CAPTION] * 2)
        draw.rectangle(corners.tolist(), outline=_COLOURS[classes.index(label) % len(_COLOURS)], width=2)
    colour = _COLOURS[classes.index(sample.label) % len(_COLOURS)] if sample.label in classes else "white"
    draw.text((0, 3), sample.label[:40], colour)
    draw.text((0, 15), sample.name[-34:].encode(errors="replace").decode().replace("\n", " "), "silver")
    return tile
