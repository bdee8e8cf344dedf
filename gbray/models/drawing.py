"""A prediction as a picture: the image with its findings, above a caption."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gbray.data.pixels.images import as_rgb, resize
from gbray.tasks.outputs import draw_box
from gbray.tasks.outputs.regions import Colour, Outline, draw_outline

_SHORTEST_SIDE, _LONGEST_SIDE = 480, 1280
_TEXT_SIZE, _LINE_HEIGHT, _MARGIN = 15, 21, 6
_COLOURS = [(92, 200, 255), (255, 170, 60), (127, 227, 161), (255, 110, 150), (190, 150, 255), (255, 235, 100)]
_PAPER = (24, 28, 36)


class Finding(NamedTuple):
    """In the source image's pixels. Findings of one `kind` share a colour."""

    kind: int
    text: str
    outline: Outline | None
    box: list[float] | None = None


def draw_findings(pixels: np.ndarray, findings: Sequence[Finding], caption: Sequence[str]) -> Image.Image:
    """Small images are enlarged and huge ones shrunk, so that the text has one size."""
    height, width = pixels.shape[:2]
    scale = float(np.clip(max(width, height), _SHORTEST_SIDE, _LONGEST_SIDE)) / max(width, height)
    width, height = max(1, round(width * scale)), max(1, round(height * scale))
    marked = as_rgb(resize(pixels, width, height))
    for finding in findings:
        if finding.outline:
            draw_outline(marked, finding.outline, scale, _colour(finding))
        if finding.box:
            draw_box(marked, finding.box, scale, _colour(finding))

    widest = max(round(_font().getlength(line)) for line in caption) + 2 * _MARGIN
    picture = Image.new("RGB", (max(width, widest), height + len(caption) * _LINE_HEIGHT + 2 * _MARGIN), _PAPER)
    picture.paste(Image.fromarray(marked))
    pen = ImageDraw.Draw(picture)
    for finding in findings:
        _name(pen, finding, scale, picture.width)
    for number, line in enumerate(caption):
        pen.text((_MARGIN, height + _MARGIN + number * _LINE_HEIGHT), line, "white", _font())
    return picture


def _name(pen: ImageDraw.ImageDraw, finding: Finding, scale: float, width: int) -> None:
    """Above its top left corner, and inside the picture."""
    left, top = np.multiply(finding.box[:2] if finding.box else np.min(finding.outline or [[0, 0]], 0), scale)
    place = max(0, min(left, width - _font().getlength(finding.text))), max(0, top - _LINE_HEIGHT)
    pen.text(place, finding.text, _colour(finding), _font(), stroke_width=2, stroke_fill="black")


def _colour(finding: Finding) -> Colour:
    return _COLOURS[finding.kind % len(_COLOURS)]


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Pillow's own font lacks most accents and alphabets."""
    import matplotlib

    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), _TEXT_SIZE)
