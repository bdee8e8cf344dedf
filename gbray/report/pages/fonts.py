"""Names in any script on the figures. Matplotlib's own font has no Chinese, for one, and would draw boxes."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

_OWN_FONT = "DejaVu Sans"
_PLACEHOLDER_FONT = "Last Resort"


def make_legible(figures: Iterable[Figure]) -> list[str]:
    """Gives each text the installed fonts that it needs. What none can draw is numbered, and the key is returned."""
    numbers: dict[str, int] = {}

    def numbered(text: str) -> str:
        lacking = "".join(letter for letter in set(text) if not _font_of(letter))
        if not lacking:
            return text
        run = f"[{re.escape(lacking)}]+"
        return re.sub(run, lambda found: f"[{numbers.setdefault(found[0], len(numbers) + 1)}]", text)

    for figure in figures:
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            # Ticks are written anew whenever the figure is drawn.
            labels = [label.get_text() for label in axis.get_ticklabels()]
            if list(map(numbered, labels)) != labels:
                axis.set_ticks(axis.get_ticklocs(), list(map(numbered, labels)))
        for text in figure.findobj(Text):
            text.set_text(numbered(text.get_text()))
            fonts = {_font_of(letter) for letter in text.get_text()} - {_OWN_FONT}
            text.set_fontfamily([_OWN_FONT, *sorted(filter(None, fonts))])
    return [f"[{number}] {name}" for name, number in numbers.items()]


@cache
def _font_of(letter: str) -> str | None:
    if letter.isascii():
        return _OWN_FONT
    plain = [font for font in font_manager.fontManager.ttflist if font.style == "normal" and font.weight == 400]
    for font in sorted(plain, key=lambda font: font.name != _OWN_FONT):
        with suppress(OSError, RuntimeError):
            if not font.name.startswith(_PLACEHOLDER_FONT) and FT2Font(font.fname).get_char_index(ord(letter)):
                return font.name
    return None
