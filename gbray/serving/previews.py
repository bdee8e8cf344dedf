"""A file's frames in formats that a browser shows."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from gbray.core.errors import InputError
from gbray.data.pixels.images import encode_png
from gbray.data.pixels.scans import read_scan

_RUN_PIXELS, _RUN_FRAMES = 128_000_000, 500
_JPEG_QUALITY = 95


def one_frame(content: bytes, frame: int) -> tuple[bytes, int]:
    """The frame as PNG, and the number of frames."""
    frames = _frames_with(content, frame)
    return encode_png(frames[frame]), len(frames)


def run_of_frames(content: bytes, frame: int) -> dict[str, Any]:
    """The run of consecutive frames that holds `frame`. Most clips are one run, so a viewer uploads them once."""
    frames = _frames_with(content, frame)
    height, width = frames[0].shape[:2]
    length = max(1, min(_RUN_FRAMES, _RUN_PIXELS // (height * width)))
    start = frame - frame % length
    encode = encode_png if len(frames) == 1 else _encode_jpeg
    pictures = (encode(frames[index]) for index in range(start, min(start + length, len(frames))))
    encoded = [base64.b64encode(picture).decode() for picture in pictures]
    return {"frames": len(frames), "start": start, "pictures": encoded}


def _frames_with(content: bytes, frame: int) -> Sequence[np.ndarray]:
    frames = read_scan(content).frames
    if frame >= len(frames):
        raise InputError(f"frame: the file's frames are numbered 0 to {len(frames) - 1}")
    return frames


def _encode_jpeg(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    return buffer.getvalue()
