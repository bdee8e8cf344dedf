"""Reading with OpenCV alone, for an export. A file is refused unless that gives the very pixels that gbray reads."""

import re
import struct
from pathlib import Path

import cv2
import numpy as np

from gbray.core.errors import InputError
from gbray.data.limits import check_bytes, check_pixels
from gbray.data.pixels.images import without_spare_channels
from gbray.data.pixels.outlines import fill_outlines
from gbray.data.pixels.scans import is_dicom, is_video

_DAMAGED = "the file is not a whole PNG, JPEG, BMP or TIFF image; export it again"
_DEEP, _FRAMES, _TURNED = "has more than 8 bits", "holds several frames", "stores its orientation outside EXIF"
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_JPEG_SCAN, _JPEG_PLAIN_FRAMES = 0xDA, (0xC0, 0xC1, 0xC2)
_PNG_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
_PLAIN_TIFF = {
    259: ("is a TIFF with lossy or rare compression", (1, 5, 8, 32773, 32946)),
    262: ("is a TIFF that is neither grey, RGB nor of a palette", (0, 1, 2, 3)),
    274: ("is a TIFF that is stored turned", (1,)),
    277: ("is a TIFF with transparency or further channels", (1, 3)),
    339: ("is a TIFF of signed or floating values", (1,)),
}
"""By tag: what a file is unless it has one of these values."""


def read_plain_image(path: str) -> np.ndarray:
    """What `read_image` gives."""
    return without_spare_channels(_upright(_read(path)))


def read_plain_mask(path: str) -> np.ndarray:
    """What `read_mask` gives, of a region in one opaque colour on black."""
    content = _read(path)
    colours, stored = _upright(content), _decode(content, cv2.IMREAD_UNCHANGED)
    region = colours.max(2) > 0
    paint = colours[region]
    if content.startswith(_JPEG_START) or _is_shaped_by_alpha(stored) or (paint != paint[:1]).any():
        raise InputError(
            "the mask is not one opaque colour on black, or is a JPEG; save it so as PNG, or use gbray predict"
        )
    return fill_outlines(region)


def _is_shaped_by_alpha(stored: np.ndarray) -> bool:
    """Whether transparency hides some of the paint, or marks the region where there is no paint."""
    if stored.shape[2:] != (4,) or not stored[..., 3].any():
        return False
    alpha, is_painted = stored[..., 3], stored[..., :3].max(2) > 0
    return (alpha[is_painted] if is_painted.any() else alpha).min() < 255


def _read(path: str) -> bytes:
    try:
        check_bytes(Path(path).stat().st_size)
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from None


def _upright(content: bytes) -> np.ndarray:
    """RGB, without any transparency."""
    try:
        oddity = _oddity(content)
    except (struct.error, IndexError):
        raise InputError(_DAMAGED) from None
    if oddity:
        raise _unread(oddity)
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    pixels = _decode(content, flags)
    if pixels.dtype != np.uint8:
        raise _unread(_DEEP)
    if re.search(rb'tiff:Orientation(="|>)[2-8]', content):
        is_left_unturned = np.array_equal(pixels, _decode(content, flags | cv2.IMREAD_IGNORE_ORIENTATION))
        if is_left_unturned:
            raise _unread(_TURNED)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def _decode(content: bytes, flags: int) -> np.ndarray:
    try:
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    except cv2.error:
        raise InputError(_DAMAGED) from None
    if pixels is None:
        raise InputError(_DAMAGED)
    check_pixels(*pixels.shape[:2])
    return pixels


def _unread(oddity: str) -> InputError:
    return InputError(f"the file {oddity}, which this script does not read; use gbray predict")


def _oddity(content: bytes) -> str | None:
    """What sets the file apart from those that OpenCV reads as gbray does."""
    if is_dicom(content):
        return "is DICOM"
    if is_video(content):
        return "is a video"
    if content.startswith(b"\x89PNG"):
        return _png_oddity(content)
    if content.startswith(_JPEG_START):
        return _jpeg_oddity(content)
    if content.startswith((b"II*\0", b"MM\0*")):
        return _tiff_oddity(content)
    if content.startswith(b"BM"):
        return "is a BMP of 16 bits a pixel" if content[28] == 16 else None
    return "is not PNG, JPEG, BMP or TIFF"


def _png_oddity(content: bytes) -> str | None:
    start, kind = 8, b""
    while kind != b"IEND" and start < len(content):
        length, kind = struct.unpack_from(">I4s", content, start)
        if kind == b"acTL":
            return _FRAMES
        if kind in _PNG_TEXTS and content.startswith((b"Raw profile type exif\0", b"exif\0"), start + 8):
            return "keeps its EXIF as text"
        is_packed = kind == b"zTXt" or (kind == b"iTXt" and content.startswith(b"XML:com.adobe.xmp\0\1", start + 8))
        if is_packed and content.startswith(b"XML:com.adobe.xmp\0", start + 8):
            return "may hold its orientation in compressed XMP"
        start += length + 12
    return None


def _jpeg_oddity(content: bytes) -> str | None:
    start, oddity = 2, "is a JPEG of a rare kind"
    while (marker := content[start + 1]) != _JPEG_SCAN:
        if marker == 0xFF or content[start] != 0xFF:  # Padding.
            start += 1
            continue
        if marker in _JPEG_PLAIN_FRAMES:
            bits, _, _, channels = struct.unpack_from(">BHHB", content, start + 4)
            if bits == 8 and channels in (1, 3):
                oddity = ""
            else:
                return _DEEP if bits > 8 else "is a CMYK JPEG"
        start += 2 + struct.unpack_from(">H", content, start + 2)[0]
    # OpenCV would fill in what is missing.
    if content.find(_JPEG_END, start) < 0:
        raise InputError(_DAMAGED)
    return oddity or None


def _tiff_oddity(content: bytes) -> str | None:
    order = "<" if content.startswith(b"II") else ">"
    (start,) = struct.unpack_from(f"{order}I", content, 4)
    (count,) = struct.unpack_from(f"{order}H", content, start)
    end = start + 2 + 12 * count
    for entry in range(start + 2, end, 12):
        tag, kind = struct.unpack_from(f"{order}HH", content, entry)
        values, value = struct.unpack_from(f"{order}I{'H' if kind == 3 else 'I'}", content, entry + 4)
        if tag in _PLAIN_TIFF and values == 1 and value not in _PLAIN_TIFF[tag][1]:
            return _PLAIN_TIFF[tag][0]
    return _FRAMES if struct.unpack_from(f"{order}I", content, end)[0] else None
