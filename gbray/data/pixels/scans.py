"""A file's frames, and the part of them that holds the picture."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gbray.data.limits import check_bytes, check_pixels
from gbray.data.pixels.depth import BITS_IN_USE, PER_FILE, Levels, Scale
from gbray.data.pixels.images import open_image
from gbray.data.pixels.viewport import Viewport, Window

DEEP = "the picture has more than 8 bits, and is scaled by the depth that its file declares"
_TURNED = "the picture is turned upright, as its EXIF tag asks"
_CUT = "the picture is cut to the ultrasound region that its tags declare"
_CROPPED = "the declared ultrasound region passes one edge of the frame, and is cut there; check the contact sheet"
_SHRUNK = "the declared ultrasound region does not fit the frame, so the whole frame is used; export it at full size"
_SQUARED = "the picture's pixels are not square, so a model sees it stretched to its true shape"
UNFIT_REGIONS = (_CROPPED, _SHRUNK)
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
    """How what a model sees differs from what is stored."""
    own_levels: Levels | None = None
    """Those that its values suggest, if it is deep and declares no depth or window."""

    @classmethod
    def of(cls, pixels: np.ndarray, changes: tuple[str, ...] = (), own_levels: Levels | None = None) -> "Scan":
        return cls([pixels], Viewport.whole(pixels.shape), changes=changes, own_levels=own_levels)


def is_dicom(content: bytes) -> bool:
    """Old exports lack the preamble, and start with their first tag."""
    return content[128:132] == b"DICM" or content.startswith(_DICOM_GROUPS)


def read_scan(content: bytes, scale: Scale = PER_FILE) -> Scan:
    """The format is told by the content. A clip's later frames are decoded on demand, and may raise InputError then."""
    check_bytes(len(content))
    if not is_dicom(content):
        still = open_image(content, scale)
        applies = {_TURNED: still.is_turned, DEEP: still.is_deep and not still.own_levels}
        return Scan.of(still.pixels, tuple(change for change in applies if applies[change]), still.own_levels)
    from gbray.data.pixels.dicom import DicomFrames

    clip = DicomFrames(content, scale)
    first = clip[0]
    frames = clip if len(clip) > 1 else [first]
    window, changes = _window(clip.region, clip.width, clip.height)
    # Models of format 1 learned from the stored pixels. A shrunk picture's tags describe the pixels that it once had.
    is_measured = scale != BITS_IN_USE and _SHRUNK not in changes
    viewport = Viewport((clip.width, clip.height), window, *(clip.pixel_size if is_measured else ()))
    check_pixels(*viewport.size)
    if viewport.size != (window[2] - window[0], window[3] - window[1]):
        changes += (_SQUARED,)
    return Scan(frames, viewport, clip.patient, changes, clip.own_levels)


def _window(region: Window | None, width: int, height: int) -> tuple[Window, tuple[str, ...]]:
    whole = (0, 0, width, height)
    x0, y0, x1, y1 = region or whole
    window = (x0, y0, min(x1, width), min(y1, height))
    # Some scanners give the width for the last column, which is one too many.
    overshoots = (x1 > width + 1, y1 > height + 1)
    if all(overshoots) or not (0 <= x0 < window[2] and 0 <= y0 < window[3]):
        return whole, (_SHRUNK,)
    return window, (_CROPPED,) if any(overshoots) else () if window == whole else (_CUT,)
