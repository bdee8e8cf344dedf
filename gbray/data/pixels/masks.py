"""What a mask's values mark: one region, or a class for each value or colour."""

import re
from collections.abc import Mapping

import cv2
import numpy as np
from PIL import Image

from gbray.core.errors import InputError

BACKGROUND = "none"

_COLOUR = 1 << 32
"""Added to a packed colour, which sets it apart from a grey value or a palette index."""
_MOST_JPEG_ERROR = 48
_MOST_LEVELS = 16
_DIMMEST_PAINT = 64
"""A mask that is darker than this holds class numbers, which nothing has smoothed."""
_FAINT_RINGING = 3
_MOST_FLAT_STEP, _FEWEST_FLAT_PIXELS = 12, 25
_NEIGHBOURS = np.ones((5, 5), np.uint8)
_MOST_TEXTURED_SHARE = 0.2
_GLANCED_PIXELS = 64
_NEARLY_FLAT = 24
_SHADES, _MOST_PAINTS = 32, 3
_MOST_UNPAINTED_SHARE = 0.1
_PHOTOGRAPH = "the mask looks like a scan or an overlay, or like a photograph; give one with only the region, on black"


def parse_mask_value(text: str) -> int:
    """From `2`, `#ff0000` or `255,0,0`."""
    text = text.replace(" ", "")
    if re.fullmatch(r"[0-9]{1,5}", text):
        return int(text)
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return _COLOUR + int(text[1:], 16)
    if re.fullmatch(r"[0-9]{1,3}(,[0-9]{1,3}){2}", text) and max(map(int, text.split(","))) < 256:
        return _COLOUR + int.from_bytes(map(int, text.split(",")))
    raise ValueError(f"'{text}' is neither a value, such as 2, nor a colour, such as '#ff0000' or '255,0,0'.")


def marked_region(mask: Image.Image) -> tuple[np.ndarray, set[str]]:
    """All that is marked, as booleans, and its values as `data.mask_classes` names them.

    A blurred mask's one value is left out, as it differs a little from file to file.
    """
    brightness = _brightness(mask)
    is_blurred = _is_blurred(mask, brightness)
    region = brightness > (brightness.max() / 2 if is_blurred else 0)
    if region.all() and np.ptp(np.asarray(mask).astype(float), (0, 1)).max() > is_blurred * _MOST_LEVELS:
        raise InputError("the mask has no black background; draw the region on black, or set data.mask_classes")
    if is_blurred and _has_texture(brightness):
        raise InputError(_PHOTOGRAPH)
    if is_blurred:
        flat = _flat_codes(mask)
        return region, set(map(_spelled, flat if len(flat) > 1 else ()))
    x, y, width, height = cv2.boundingRect(region.view(np.uint8))
    if not width:
        return region, set()
    codes, _ = _codes(mask.crop((x, y, x + width, y + height)))
    return region, set(map(_spelled, np.unique(codes[region[y : y + height, x : x + width]]).tolist()))


def refuse_photograph(mask: Image.Image) -> None:
    """A mask is black but for a few paints, with other shades only along their edges. A smooth photograph is not."""
    glance = _brightness(mask.resize((_GLANCED_PIXELS, _GLANCED_PIXELS), Image.Resampling.NEAREST))
    if len(np.unique(glance)) <= _MOST_LEVELS:
        return
    counts, _ = np.histogram(np.nan_to_num(glance, posinf=0, neginf=0), _SHADES)
    unpainted = np.sort(counts[1:])[:-_MOST_PAINTS].sum()
    if unpainted > _MOST_UNPAINTED_SHARE * glance.size:
        raise InputError(_PHOTOGRAPH)


def class_regions(mask: Image.Image, classes: Mapping[str, str], others: str | None = None) -> dict[str, np.ndarray]:
    """Each class's region as booleans. A palette's entries may be named by index or by colour.

    `others` is the class of the values that `classes` lacks. Without it, they are refused.
    """
    named = {parse_mask_value(value): name for value, name in classes.items()}
    codes, colours = _codes(mask)
    if _needs_snapping(mask, codes, colours, named):
        known = list(dict.fromkeys([0, *(0 if code == _COLOUR else code for code in named)]))
        unnamed = [code for code in _flat_codes(mask) if _distances(np.array(code), known).min() > _MOST_JPEG_ERROR]
        codes = colours = _snapped(colours, known + unnamed)
    present, first = np.unique(codes, return_index=True)
    regions: dict[str, np.ndarray] = {}
    for code, colour in zip(present.tolist(), colours.ravel()[first].tolist(), strict=True):
        name = named.get(code) or named.get(colour) or (BACKGROUND if code == 0 or colour == _COLOUR else others)
        if name is None:
            raise InputError(f"it holds the value {_spelled(code)}; give its class, or none, in data.mask_classes")
        if name.lower() not in (BACKGROUND, "background"):
            regions[name] = regions.get(name, False) | (codes == code)
    return regions or {"": np.zeros(codes.shape, bool)}


def looks_like_mask(pixels: np.ndarray) -> bool:
    """Whether a picture is flat paint, with none of a scan's texture. One of a single shade is not."""
    step = max(1, min(pixels.shape[:2]) // _GLANCED_PIXELS)
    values = pixels[::step, ::step]
    if values.ndim == 3:
        values = np.maximum(np.maximum(values[..., 0], values[..., 1]), values[..., 2])
    darkest, brightest = values.min(), values.max()
    if darkest == brightest:
        return False
    is_marked = values > darkest
    marked = values[is_marked]
    if len(np.unique(marked[:: max(1, len(marked) // 1000)])) <= _MOST_LEVELS:
        repeats = np.count_nonzero((values[:, 1:] == values[:, :-1]) & is_marked[:, 1:])
        is_outline = len(marked) < values.size / 4 and bool(np.all(marked == brightest))
        if is_outline or repeats >= 0.7 * len(marked):
            return True
    dark = values <= _NEARLY_FLAT
    if brightest < _DIMMEST_PAINT or not dark.any():
        return False
    # JPEG leaves two shades, with a little noise about each.
    return bool(np.mean(values[~dark] >= brightest - _NEARLY_FLAT) >= 0.8 and np.mean(values[dark] <= 4) >= 0.9)


def _brightness(mask: Image.Image) -> np.ndarray:
    """Zero for the background, in 0/1, 0/255, palette, colour and transparent masks alike."""
    if mask.mode in ("1", "L") or mask.mode.startswith(("I", "F")):
        return np.asarray(mask)
    red, green, blue, alpha = (np.asarray(band) for band in mask.convert("RGBA").split())
    values = np.maximum(np.maximum(red, green), blue)
    if alpha.min() < 255 and alpha.max() > 0:
        visible = alpha > alpha.max() // 2
        return np.where(visible, values, 0) if values[visible].any() else visible
    # A palette's background is black where such a colour is in use, else index 0.
    if mask.mode == "P" and (values.all() or not values.any()):
        return np.asarray(mask)
    return values


def _is_blurred(mask: Image.Image, brightness: np.ndarray) -> bool:
    """Whether JPEG or smoothing has smeared its values, also where it was then saved as PNG."""
    if mask.format == "JPEG":
        return True
    levels = np.unique(brightness[brightness > 0])
    if len(levels) < 2 or (levels.dtype.kind != "f" and levels[-1] < _DIMMEST_PAINT):
        return False
    has_ringing = levels[0] <= _FAINT_RINGING and levels[-1] - levels[-2] <= _FAINT_RINGING and len(levels) > 2
    if len(levels) > _MOST_LEVELS or (has_ringing and levels[-1] >= _DIMMEST_PAINT):
        return True
    near_paint = cv2.dilate((brightness == levels[-1]).view(np.uint8), _NEIGHBOURS)
    return not brightness[near_paint == 0].any()


def _has_texture(brightness: np.ndarray) -> bool:
    """Whether much of it is neither dark, bright nor flat. In a mask, only the edges are so."""
    shares = brightness.astype(np.float32) / max(float(brightness.max()), _DIMMEST_PAINT)
    is_rough = cv2.morphologyEx(shares, cv2.MORPH_GRADIENT, _NEIGHBOURS) > _MOST_FLAT_STEP / 255
    return bool(np.mean(is_rough & (shares > 0.15) & (shares < 0.85)) > _MOST_TEXTURED_SHARE)


def _needs_snapping(mask: Image.Image, codes: np.ndarray, colours: np.ndarray, named: Mapping[int, str]) -> bool:
    if mask.mode.startswith(("I", "F", "P")):
        return False
    is_known = np.isin(codes, [0, *named]) | np.isin(colours, list(named))
    return mask.format == "JPEG" or (not is_known.all() and _is_blurred(mask, _brightness(mask)))


def _flat_codes(mask: Image.Image) -> list[int]:
    """The values that a blurred mask was painted with, which still fill its flat areas."""
    if mask.mode.startswith(("I", "F")):
        return []
    codes, colours = _codes(mask)
    painted = _channels(colours).astype(np.uint8)
    steps = cv2.morphologyEx(painted, cv2.MORPH_GRADIENT, _NEIGHBOURS)
    is_flat = cv2.inRange(steps, (0, 0, 0), (_MOST_FLAT_STEP,) * 3) > 0
    is_flat &= cv2.inRange(painted, (0, 0, 0), (_MOST_JPEG_ERROR,) * 3) == 0
    present, counts = np.unique((colours if mask.mode == "P" else codes)[is_flat], return_counts=True)
    found = []
    while counts.sum() >= _FEWEST_FLAT_PIXELS:
        commonest = int(present[counts.argmax()])
        is_alike = _distances(present, [commonest])[0] <= _MOST_JPEG_ERROR
        if counts[is_alike].sum() >= _FEWEST_FLAT_PIXELS:
            found.append(commonest)
        present, counts = present[~is_alike], counts[~is_alike]
    return found


def _codes(mask: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, its grey value, palette index or colour, and then its colour. What is transparent is black."""
    if mask.mode.startswith(("I", "F")):
        values = np.asarray(mask).astype(np.int64)
        return values, values
    if mask.mode in ("1", "L") and not mask.has_transparency_data:
        values = np.asarray(mask.convert("L")).astype(np.int64)
        return values, _COLOUR + values * 0x010101
    red, green, blue, alpha = (np.asarray(band) for band in mask.convert("RGBA").split())
    visible = alpha > alpha.max() // 2 if alpha.any() else True
    colours = _COLOUR + (red.astype(np.int64) << 16 | green.astype(np.int64) << 8 | blue) * visible
    if mask.mode == "P":
        return np.asarray(mask).astype(np.int64) * visible, colours
    return np.where((red == green) & (red == blue) | (colours == _COLOUR), colours & 255, colours), colours


def _snapped(colours: np.ndarray, codes: list[int]) -> np.ndarray:
    """Smeared colours as the nearest of `codes`, without the fringe of a darker class about a brighter one."""
    apart = _distances(np.array(codes), codes)[np.triu_indices(len(codes), 1)]
    if (apart < _MOST_JPEG_ERROR).any():
        raise InputError("JPEG or smoothing has blurred its classes' values together; export it again as PNG")
    errors = _distances(colours, codes)
    if (errors.min(0) > _MOST_JPEG_ERROR).sum() > (errors.argmin(0) > 0).sum() / 2:
        raise InputError("it holds colours that data.mask_classes lacks; give their classes there")
    nearest = errors.argmin(0).astype(np.uint8)
    return np.array(codes)[cv2.medianBlur(nearest, 3)]


def _distances(found: np.ndarray, codes: list[int]) -> np.ndarray:
    """(codes, *found.shape): the largest difference in any channel."""
    channels = _channels(found)
    return np.array([np.abs(channels - one).max(-1) for one in _channels(np.array(codes))])


def _channels(codes: np.ndarray) -> np.ndarray:
    packed = np.where(codes >= _COLOUR, codes, codes * 0x010101)
    return np.stack([packed >> 16 & 255, packed >> 8 & 255, packed & 255], -1).astype(np.int16)


def _spelled(code: int) -> str:
    return str(code) if code < _COLOUR else f"#{code - _COLOUR:06x}"


def check_region_size(region: np.ndarray, side: int) -> None:
    """The grade of a region smaller than a patch would be that of what surrounds it."""
    area = np.count_nonzero(region)
    if area < min(side**2, region.size):
        raise InputError(
            f"the region is too small to grade: it has {area:,} pixels, and this model needs the area of a patch "
            f"of {side} x {side} pixels; mark a larger one"
        )
