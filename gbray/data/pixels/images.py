"""The one reader of images and masks, for training and prediction alike."""

import io
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from gbray.core.errors import InputError
from gbray.data.limits import MAX_PIXELS, check_pixels
from gbray.data.pixels.depth import (
    BITS_IN_USE,
    PER_FILE,
    STRAY_SHARE,
    Levels,
    Scale,
    choose_levels,
    levels_of_depth,
    to_eight_bits,
)
from gbray.data.pixels.label_maps import read_label_map
from gbray.data.pixels.masks import marked_region, refuse_photograph
from gbray.data.pixels.other_formats import why_unread
from gbray.data.pixels.outlines import fill_outlines

VIDEO_SUFFIXES = (".mp4", ".m4v", ".avi", ".mov")
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".dcm", ".dicom", ".ima", *VIDEO_SUFFIXES)

_SPECK_SHARE = 0.02
_STRONGEST_TINT, _FEWEST_COLOURED_PIXELS = 32, 8
_MOST_UNSTRETCHED_BITS = 14
_UNREADABLE = "the file is not a whole PNG, JPEG, BMP, TIFF or DICOM image, or MP4, MOV or AVI video; export it again"


class UnknownFormatError(InputError):
    """The file does not even start as an image does."""


class NoPictureError(InputError):
    """A sound DICOM file of another kind."""


class Still(NamedTuple):
    pixels: np.ndarray
    is_turned: bool
    is_deep: bool
    own_levels: Levels | None
    """Those that its values suggest, if it is deep and declares none."""


def read_image(content: bytes) -> np.ndarray:
    """Upright uint8 pixels: (height, width) when grey, however it was stored, else (height, width, 3) RGB."""
    return open_image(content).pixels


def open_image(content: bytes, scale: Scale = PER_FILE) -> Still:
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
    values = without_spare_channels(pixels)
    if values.dtype == np.uint8:
        return Still(values, turned, False, None)
    levels, own = None if scale == BITS_IN_USE else _declared_levels(image, content, values), None
    if levels is None:
        levels, own = choose_levels([values], scale)
    return Still(to_eight_bits(values, levels), turned, True, own)


def as_pixels(array: np.ndarray, scale: Scale = PER_FILE) -> np.ndarray:
    """An array of grey, RGB or RGBA values, in the form that `read_image` gives."""
    values = without_spare_channels(array)
    if values.dtype == np.uint8:
        return values
    levels, _ = choose_levels([values], scale)
    return to_eight_bits(values, levels)


def without_spare_channels(array: np.ndarray) -> np.ndarray:
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (1,), (3,), (4,)) or not array.size:
        raise InputError(f"an image must have the shape (height, width) or (height, width, 3), not {array.shape}")
    if array.ndim == 3:
        array = array[..., :3]
        if all(np.array_equal(array[..., 0], array[..., channel]) for channel in range(1, array.shape[2])):
            array = array[..., 0]
    return np.ascontiguousarray(array)


def _declared_levels(image: Image.Image, content: bytes, values: np.ndarray) -> Levels | None:
    """Sixteen bits a sample declare nothing, as they are how pictures of 10, 12 and 14 bits are stored too."""
    if values.dtype.kind != "u":
        return None
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        tags = image.tag_v2
        stored = int(np.max(tags.get(ExifTags.Base.BitsPerSample, 16)))
        largest = np.max(tags.get(ExifTags.Base.MaxSampleValue) or tags.get(ExifTags.Base.SMaxSampleValue) or 0)
        # Any other value in these tags is the picture's own brightest pixel.
        depths = [bits for bits in range(8, 16) if bits == stored or largest == 2**bits - 1]
        return levels_of_depth(depths[0]) if depths else None
    bits = _significant_bits(content)
    if not bits or bits >= 16:
        return None
    # PNG asks writers to stretch the significant bits over all sixteen, and not all of them do.
    is_unstretched = bits <= _MOST_UNSTRETCHED_BITS and np.mean(values >= 2**bits) <= STRAY_SHARE
    return levels_of_depth(bits if is_unstretched else 16)


def _significant_bits(png: bytes) -> int | None:
    """From the sBIT chunk, which Pillow skips."""
    start = 8
    while (kind := png[start + 4 : start + 8]) not in (b"IDAT", b""):
        length = int.from_bytes(png[start : start + 4])
        if kind == b"sBIT" and length:
            return png[start + 8]
        start += length + 12
    return None


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def as_grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def has_colour(pixels: np.ndarray) -> bool:
    """Whether any part is clearly coloured, as by Doppler. The faint tint of a scanner's grey map does not count."""
    return pixels.ndim == 3 and int(np.sum(colour_spread(pixels) > _STRONGEST_TINT)) >= _FEWEST_COLOURED_PIXELS


def colour_spread(pixels: np.ndarray) -> np.ndarray:
    """How far each RGB pixel is from grey."""
    red, green, blue = cv2.split(pixels)
    return cv2.max(cv2.absdiff(red, green), cv2.absdiff(green, blue))


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    shrinks = width * height < pixels.shape[0] * pixels.shape[1]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def encode_png(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def read_mask(content: bytes) -> np.ndarray:
    """The one region that a mask marks, as booleans (height, width). An outline gives its inside."""
    mask = open_mask(content)
    refuse_photograph(mask)
    region, values = marked_region(mask)
    if len(values) > 1:
        listed = ", ".join(sorted(values)[:8])
        raise InputError(f"the mask holds several values ({listed}); give one that marks the region of interest alone")
    return fill_outlines(region)


def as_region(array: np.ndarray) -> np.ndarray:
    """All that an array marks, as booleans (height, width)."""
    pixels = as_pixels(array)
    refuse_photograph(Image.fromarray(pixels))
    return np.atleast_3d(pixels).max(2) > 0


def open_mask(content: bytes) -> Image.Image:
    """Upright, with its values as they are stored."""
    values = read_label_map(content)
    return open_upright(content)[0] if values is None else Image.fromarray(values)


def region_boxes(region: np.ndarray) -> list[tuple[float, float, float, float]]:
    """One (x0, y0, x1, y1) box for each connected part, without stray specks left by the drawing tool."""
    return region_parts(region)[0]


def without_specks(region: np.ndarray) -> np.ndarray:
    """The parts that `region_boxes` gives a box."""
    return region_parts(region)[1]


def region_parts(region: np.ndarray) -> tuple[list[tuple[float, float, float, float]], np.ndarray]:
    """What `region_boxes` and `without_specks` give, in one pass."""
    marked = region.astype(np.uint8)
    left, top, width, height = cv2.boundingRect(marked)
    if not width:
        return [], marked.view(bool)
    inside = marked[top : top + height, left : left + width]
    _, parts, stats, _ = cv2.connectedComponentsWithStats(inside, connectivity=8)
    areas = stats[:, cv2.CC_STAT_AREA]
    is_kept = areas >= _SPECK_SHARE * areas[1:].max()
    is_kept[0] = False
    if not is_kept[1:].all():
        inside[:] = is_kept[parts]
    boxes = stats[is_kept, :4] + np.array([left, top, 0, 0], float)
    return [(x, y, x + w, y + h) for x, y, w, h in boxes.tolist()], marked.view(bool)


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
        raise UnknownFormatError(why_unread(content) or _UNREADABLE) from None
    except Exception:  # Pillow's decoders raise many kinds of error on a damaged file.
        raise InputError(_UNREADABLE) from None
    return image, deep_colour and image.format != "BMP", turned
