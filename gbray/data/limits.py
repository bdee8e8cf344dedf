"""How large a file may be. Each limit is above what scanners export, and is checked before anything is decoded."""

import zlib

from gbray.core.errors import InputError

MAX_PIXELS = 64_000_000
"""In one image, or one frame of a clip."""
MAX_FRAMES = 10_000
MAX_CLIP_PIXELS = 8_000_000_000
"""These two bound the work on a clip, so of a video they count the frames that are used."""
MAX_VIDEO_FRAMES = 500_000
"""Over four hours at 30 frames a second. Opening a video lists its frames without decoding them."""
MAX_FILE_BYTES = 2**31
MAX_TABLE_BYTES = 2**28
"""A manifest or an annotation file, unpacked. Its parsed form is many times larger."""

_STEP = 2**20


def check_pixels(width: int, height: int, frames: int = 1) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"the image has more than {MAX_PIXELS // 10**6} million pixels; shrink it")
    if frames > MAX_FRAMES:
        raise InputError(f"the clip has more than {MAX_FRAMES:,} frames; export a shorter one")
    if width * height * frames > MAX_CLIP_PIXELS:
        raise InputError(f"the clip has more than {MAX_CLIP_PIXELS // 10**9} billion pixels; export a shorter one")


def most_frames(width: int, height: int) -> int:
    """How many frames of this size a clip may have."""
    return min(MAX_FRAMES, MAX_CLIP_PIXELS // max(1, width * height))


def check_video_length(frames: int) -> None:
    if frames > MAX_VIDEO_FRAMES:
        raise InputError(f"the video has more than {MAX_VIDEO_FRAMES:,} frames; export it in shorter parts")


def check_bytes(size: int, most: int = MAX_FILE_BYTES) -> None:
    if size > most:
        raise InputError(f"the file is larger than {most // 2**20:,} MiB; export it in smaller parts")


def inflated_size(packed: memoryview, most: int, wbits: int = zlib.MAX_WBITS) -> int:
    """The size of a zlib stream's content, found without holding it. Counting stops past `most`."""
    inflater, size = zlib.decompressobj(wbits), 0
    for start in range(0, len(packed), _STEP):
        rest: bytes | memoryview = packed[start : start + _STEP]
        while rest and size <= most and not inflater.eof:
            size += len(inflater.decompress(rest, _STEP))
            rest = inflater.unconsumed_tail
    return size
