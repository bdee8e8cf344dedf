"""The one reader of images and masks, for training and prediction alike."""

import io
import math
from typing import Final

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from gbray.data.limits import MAX_PIXELS, check_pixels
from gbray.errors import InputError

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".dcm", ".dicom", ".ima")
PIXEL_RULE: Final = "bits-in-use"
"""Deep images are scaled so that the largest value that their bits in use can hold becomes 255."""

_SPECK_SHARE = 0.02
_MOST_MASK_LEVELS = 16
_WIDEST_NORMALISED_SPAN = 32
"""Floats within this are shares or z-scores, and not grey levels."""
_UNREADABLE = "the file is not a whole PNG, JPEG, BMP, TIFF or DICOM image; export it again"


class UnknownFormatError(InputError):
    """The file does not even start as an image does."""


class NoPictureError(InputError):
    """A sound DICOM file of another kind."""


def read_image(content: bytes) -> np.ndarray:
    """Upright uint8 pixels: (height, width) when grey, however it was stored, else (height, width, 3) RGB."""
    return open_image(content)[0]


def open_image(content: bytes) -> tuple[np.ndarray, tuple[str, ...]]:
    """What `read_image` gives, and how that differs from what is stored."""
    image, deep_colour, turned = open_upright(content)
    if deep_colour:
        # Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit data near black.
        decoded = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB)
        pixels = np.asarray(decoded)
    elif image.mode.startswith(("I", "F")) or image.mode in ("L", "RGB", "RGBA"):
        pixels = np.asarray(image)
    else:
        pixels = np.asarray(image.convert("L" if image.mode in ("1", "LA") else "RGBA"))
    changes = {
        "the picture is turned upright, as its EXIF tag asks": turned,
        "the picture has more than 8 bits, and is scaled by the bits that it uses": pixels.dtype != np.uint8,
    }
    return as_pixels(pixels), tuple(change for change, applies in changes.items() if applies)


def as_pixels(array: np.ndarray) -> np.ndarray:
    """An array of grey, RGB or RGBA values, in the form that `read_image` gives."""
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (1,), (3,), (4,)) or not array.size:
        raise InputError(f"an image must have the shape (height, width) or (height, width, 3), not {array.shape}")
    if array.ndim == 3:
        array = array[..., :3]
        if all(np.array_equal(array[..., 0], array[..., channel]) for channel in range(1, array.shape[2])):
            array = array[..., 0]
    if array.dtype != np.uint8:
        if not np.isfinite(array).all():
            raise InputError("the image holds values that are not finite")
        low = min(float(array.min()), 0.0)
        span = float(array.max()) - low
        full_scale = 2.0 ** max(8, math.ceil(span).bit_length()) - 1
        if array.dtype.kind in "fb" and span <= _WIDEST_NORMALISED_SPAN:
            full_scale = max(span, 1)
        scaled = np.empty(array.shape, np.uint8)
        for start in range(0, len(array), 256):  # In bands, as floats take eight times the room.
            scaled[start : start + 256] = np.rint((array[start : start + 256].astype(float) - low) * (255 / full_scale))
        array = scaled
    return np.ascontiguousarray(array)


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def as_grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    shrinks = width * height < pixels.shape[0] * pixels.shape[1]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def encode_png(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def read_mask(content: bytes) -> np.ndarray:
    """The marked region as booleans (height, width), from 0/1, 0/255, palette, colour, alpha or JPEG masks."""
    image, *_ = open_upright(content)
    if image.mode in ("1", "L") or image.mode.startswith(("I", "F")):
        values = np.asarray(image)
    else:
        red, green, blue, alpha = (np.asarray(band) for band in image.convert("RGBA").split())
        values = np.maximum(np.maximum(red, green), blue)
        if alpha.min() < 255 and alpha.max() > 0:
            visible = alpha > alpha.max() // 2
            values = np.where(visible, values, 0) if values[visible].any() else visible
        elif image.mode == "P":
            indices = np.asarray(image)
            # The background is black where the palette has such a colour in use, else index 0.
            values = values if not values.all() and values.any() else indices
    is_smeared = is_blurred(content, values[values > 0])
    region = values > (values.max() / 2 if is_smeared else 0)
    if region.all() and np.ptp(np.asarray(image).astype(float), (0, 1)).max() > is_smeared * _MOST_MASK_LEVELS:
        raise InputError("the mask has no black background; draw the region on black, or set data.mask_classes")
    return region


def is_blurred(content: bytes, marked: np.ndarray) -> bool:
    """Whether a mask's values were smeared by JPEG or by smoothing, given those of its marked pixels."""
    return content.startswith(b"\xff\xd8") or len(np.unique(marked)) > _MOST_MASK_LEVELS


def region_boxes(region: np.ndarray) -> list[tuple[float, float, float, float]]:
    """One (x0, y0, x1, y1) box for each connected part, without stray specks left by the drawing tool."""
    return boxes_and_specks(region)[0]


def boxes_and_specks(region: np.ndarray) -> tuple[list[tuple[float, float, float, float]], int]:
    marked = region.astype(np.uint8)
    left, top, width, height = cv2.boundingRect(marked)
    if not width:
        return [], 0
    stats = cv2.connectedComponentsWithStats(marked[top : top + height, left : left + width], connectivity=8)[2][1:]
    kept = stats[stats[:, 4] >= _SPECK_SHARE * stats[:, 4].max(), :4] + np.array([left, top, 0, 0], float)
    return [(x, y, x + w, y + h) for x, y, w, h in kept.tolist()], len(stats) - len(kept)


def open_upright(content: bytes) -> tuple[Image.Image, bool, bool]:
    """The image, whether the file holds several channels of 16 bits, and whether it had to be turned."""
    try:
        image = Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "BMP", "TIFF"))
        check_pixels(image.width, image.height)
        if image.format != "MPO" and getattr(image, "is_animated", False):
            raise InputError("the file holds several frames; save each as an image of its own, or the clip as DICOM")
        deep_colour = len(image.getbands()) > 1 and any(";16" in str(tile.args) for tile in image.tile)
        turned = image.getexif().get(ExifTags.Base.Orientation) in range(2, 9)
        ImageOps.exif_transpose(image, in_place=True)
    except InputError:
        raise
    except Image.DecompressionBombError:
        check_pixels(MAX_PIXELS + 1, 1)
    except UnidentifiedImageError:
        raise UnknownFormatError(_UNREADABLE) from None
    except Exception:  # Pillow's decoders raise many kinds of error on a damaged file.
        raise InputError(_UNREADABLE) from None
    return image, deep_colour and image.format != "BMP", turned
