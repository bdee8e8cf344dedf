"""The one reader of images and masks, for training and prediction alike."""

import io
from typing import Final

import cv2
import numpy as np
from PIL import Image, ImageOps

from gbray.errors import InputError

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
MAX_PIXELS = 64_000_000
PIXEL_RULE: Final = "bits-in-use"
"""Deep images are scaled so that the largest value that their bits in use can hold becomes 255."""

_SPECK_SHARE = 0.02
_MOST_MASK_LEVELS = 16


def read_image(content: bytes) -> np.ndarray:
    """Upright uint8 pixels: (height, width) when grey, however it was stored, else (height, width, 3) RGB."""
    image, deep_colour = _open(content)
    if deep_colour:
        # Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit data near black.
        decoded = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB)
        pixels = np.asarray(decoded)
    elif image.mode.startswith(("I", "F")):
        pixels = np.asarray(image)
    else:
        pixels = np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGBA"))
    return as_pixels(pixels)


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
        values = array.astype(np.float64) - min(float(array.min()), 0.0)
        is_unit_range = array.dtype.kind in "fb" and values.max() <= 1
        full_scale = 1 if is_unit_range else 2 ** max(8, int(np.ceil(values.max())).bit_length()) - 1
        array = np.rint(values * (255 / full_scale)).astype(np.uint8)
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
    image, _ = _open(content)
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
    is_lossy = content.startswith(b"\xff\xd8") or len(np.unique(values[values > 0])) > _MOST_MASK_LEVELS
    return values > (values.max() / 2 if is_lossy else 0)


def region_boxes(region: np.ndarray) -> list[tuple[float, float, float, float]]:
    """One (x0, y0, x1, y1) box for each connected part, without stray specks left by the drawing tool."""
    stats = cv2.connectedComponentsWithStats(region.astype(np.uint8), connectivity=8)[2][1:].tolist()
    smallest = _SPECK_SHARE * max((area for *_, area in stats), default=0)
    return [(float(x), float(y), float(x + w), float(y + h)) for x, y, w, h, area in stats if area >= smallest]


def _open(content: bytes) -> tuple[Image.Image, bool]:
    """The upright image, and whether the file holds several channels of 16 bits."""
    try:
        image = Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "BMP", "TIFF"))
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        frames = getattr(image, "n_frames", 1) if image.format != "MPO" else 1
        deep_colour = len(image.getbands()) > 1 and any(";16" in str(tile.args) for tile in image.tile)
        upright = ImageOps.exif_transpose(image)
    except Image.DecompressionBombError:
        raise InputError(f"the image has more than {MAX_PIXELS // 10**6} million pixels; shrink it") from None
    except (OSError, SyntaxError, ValueError, EOFError):
        raise InputError("the file is not a whole PNG, JPEG, BMP or TIFF image; export it again") from None
    if frames > 1:
        raise InputError("the file holds several frames; save each as an image of its own")
    return upright, deep_colour and image.format != "BMP"
