"""A file's frames, and the part of them that holds the picture."""

import io
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from gbray.core.errors import InputError
from gbray.data.limits import check_bytes, check_pixels, most_frames
from gbray.data.pixels.depth import BITS_IN_USE, PER_FILE, Levels, Scale
from gbray.data.pixels.images import UnknownFormatError, open_image
from gbray.data.pixels.video.containers import HEAD_BYTES, unread_container, video_container
from gbray.data.pixels.viewport import Viewport, Window

DEEP = "the picture has more than 8 bits, and is scaled by the depth that its file declares"
_TURNED = "the picture is turned upright, as its EXIF tag asks"
_CUT = "the picture is cut to the ultrasound region that its tags declare"
_CROPPED = "the declared ultrasound region passes one edge of the frame, and is cut there; check the contact sheet"
_SHRUNK = "the declared ultrasound region does not fit the frame, so the whole frame is used; export it at full size"
_SQUARED = "the picture's pixels are not square, so a model sees it stretched to its true shape"
_TURNED_VIDEO = "the video is turned upright, as its file asks"
_BURNED_IN = (
    "the file's tags say that text which can identify the patient is burned into the picture; "
    "check the contact sheet, and set data.crop if the text shows there"
)
WARNINGS = (_CROPPED, _SHRUNK, _BURNED_IN)
"""Those of a scan's `changes` that are more than a note."""
_LEAST_STEP_TO_KEY_FRAMES = 100
_DICOM_GROUPS = (b"\x02\x00", b"\x08\x00")


@dataclass(frozen=True)
class Scan:
    frames: Sequence[np.ndarray]
    """Whole and upright, as a viewer shows them. A still has one."""
    viewport: Viewport
    """What a model sees of each frame."""
    patient: str = field(default="", repr=False)
    """The id in a DICOM file's tags."""
    changes: tuple[str, ...] = ()
    """How what a model sees differs from what is stored, and what the file warns of."""
    own_levels: Levels | None = None
    """Those that its values suggest, if it is deep and declares no depth or window."""
    key_frames: Sequence[int] = ()
    """Of a video: the frames that are quickest to reach."""

    @classmethod
    def of(cls, pixels: np.ndarray, changes: tuple[str, ...] = (), own_levels: Levels | None = None) -> "Scan":
        return cls([pixels], Viewport.whole(pixels.shape), changes=changes, own_levels=own_levels)

    def spaced(self, most: int) -> list[int]:
        """The indices of evenly spaced frames. In a long video, each gives way to a key frame that is near it."""
        count, taken = len(self.frames), min(len(self.frames), most)
        even = [(2 * step + 1) * count // (2 * taken) for step in range(taken)]
        if count < _LEAST_STEP_TO_KEY_FRAMES * taken:
            return even
        return [_nearest(self.key_frames, index, count // (3 * taken)) for index in even]

    def check_use(self, frames: int | None = None) -> None:
        """Before decoding so many frames, or all. A video may be longer than a clip, as long as few are used."""
        width, height = self.viewport.frame
        if self.key_frames and (frames or len(self.frames)) > (most := most_frames(width, height)):
            fix = "use fewer of them" if frames else "every frame is judged, so cut it into shorter clips"
            raise InputError(f"at most {most:,} frames of a video of {width} x {height} pixels can be used; {fix}")


def _nearest(ascending: Sequence[int], index: int, reach: int) -> int:
    after = bisect_left(ascending, index)
    near = [one for one in ascending[max(0, after - 1) : after + 1] if abs(one - index) <= reach]
    return min(near, key=lambda one: abs(one - index), default=index)


def is_dicom(content: bytes) -> bool:
    """Old exports lack the preamble, and start with their first tag."""
    return content[128:132] == b"DICM" or content.startswith(_DICOM_GROUPS)


def is_video(head: bytes) -> bool:
    """Whether a file is an MP4, MOV or AVI, given at least its first `HEAD_BYTES`."""
    return not is_dicom(head) and video_container(head) is not None


def read_scan(content: bytes, scale: Scale = PER_FILE) -> Scan:
    """The format is told by the content. A clip's later frames are decoded on demand, and may raise InputError then."""
    check_bytes(len(content))
    if is_dicom(content):
        return _read_dicom(content, scale)
    if is_video(content):
        return read_video(io.BytesIO(content))
    try:
        still = open_image(content, scale)
    except UnknownFormatError:
        if name := unread_container(content):
            raise InputError(f"the file is {name} video, which cannot be read; export it as MP4, MOV or AVI") from None
        raise
    applies = {_TURNED: still.is_turned, DEEP: still.is_deep and not still.own_levels}
    return Scan.of(still.pixels, tuple(change for change in applies if applies[change]), still.own_levels)


def read_video(file: BinaryIO) -> Scan:
    """What `read_scan` gives for a file that `is_video`, without holding it in memory. It must stay open meanwhile."""
    from gbray.data.pixels.video.frames import VideoFrames

    check_bytes(file.seek(0, io.SEEK_END))
    file.seek(0)
    video = VideoFrames(file, video_container(file.read(HEAD_BYTES)) or "mov")
    viewport = Viewport((video.width, video.height), (0, 0, video.width, video.height), video.aspect)
    changes = (*([_TURNED_VIDEO] if video.is_turned else []), *_squaring(viewport))
    return Scan(video, viewport, changes=changes, key_frames=video.key_frames)


def _read_dicom(content: bytes, scale: Scale) -> Scan:
    from gbray.data.pixels.dicom import DicomFile, DicomFrames

    file = DicomFile(content)
    frames: Sequence[np.ndarray]
    (aspect, spacing), own_levels, key_frames = file.pixel_size, None, []
    if file.is_video:
        from gbray.data.pixels.video.frames import VideoFrames

        stream, container = file.video()
        frames = video = VideoFrames(io.BytesIO(stream), container)
        size, key_frames = (video.width, video.height), video.key_frames
        if aspect == 1 and not spacing:
            aspect = video.aspect
    else:
        clip = DicomFrames(file, scale)
        first = clip[0]
        frames, size, own_levels = clip if len(clip) > 1 else [first], (file.width, file.height), clip.own_levels
    window, changes = _window(file.region, *size)
    # Models of format 1 learned from the stored pixels. A shrunk picture's tags describe the pixels that it once had.
    is_measured = scale != BITS_IN_USE and _SHRUNK not in changes
    viewport = Viewport(size, window, aspect, spacing) if is_measured else Viewport(size, window)
    changes += (*_squaring(viewport), *([_BURNED_IN] if file.has_burned_in_text else []))
    return Scan(frames, viewport, file.patient, changes, own_levels, key_frames)


def _squaring(viewport: Viewport) -> tuple[str, ...]:
    """The change, if pixels are made square. The picture must be within the limits then too."""
    check_pixels(*viewport.size)
    x0, y0, x1, y1 = viewport.window
    return () if viewport.size == (x1 - x0, y1 - y0) else (_SQUARED,)


def _window(region: Window | None, width: int, height: int) -> tuple[Window, tuple[str, ...]]:
    whole = (0, 0, width, height)
    x0, y0, x1, y1 = region or whole
    window = (x0, y0, min(x1, width), min(y1, height))
    # Some scanners give the width for the last column, which is one too many.
    overshoots = (x1 > width + 1, y1 > height + 1)
    if all(overshoots) or not (0 <= x0 < window[2] and 0 <= y0 < window[3]):
        return whole, (_SHRUNK,)
    return window, (_CROPPED,) if any(overshoots) else () if window == whole else (_CUT,)
