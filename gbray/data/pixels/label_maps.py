"""Masks as 3D Slicer and ITK-SNAP save them: one slice of NRRD, NIfTI or DICOM."""

import gzip
import io
import math
import zlib
from collections.abc import Sequence

import numpy as np

from gbray.core.errors import InputError
from gbray.data.limits import check_pixels, inflated_size

VOLUME_SUFFIXES = (".nrrd", ".nii", ".nii.gz")

_GZIP = b"\x1f\x8b"
_MOST_UNPACKED_BYTES = 2**28
_MOST_NRRD_HEADER_BYTES = 2**20
_NRRD_REDIRECTIONS = {"datafile", "lineskip", "byteskip"}
_SLICES = "the mask has several slices or layers; export one 2D mask for each image"
_TURNED = (
    "the mask's header turns or mirrors it, so its rows cannot be matched with the picture's; "
    "export the mask as PNG, as it lies on the picture"
)
_UNPLACED = (
    "the NIfTI mask is square and its header has no real orientation, so rows cannot be told from columns; "
    "save the mask as PNG"
)
_TOO_LARGE = f"the mask unpacks to over {_MOST_UNPACKED_BYTES >> 20} MiB; export one 2D mask for each image"


def read_label_map(content: bytes) -> np.ndarray | None:
    """The stored values as (height, width), or with 3 channels. None for a file of any other format."""
    if content.startswith(b"NRRD"):
        kind, read = "NRRD", _read_nrrd
    elif content.startswith(_GZIP) or content[344:348] == b"n+1\0" or content[4:8] == b"n+2\0":
        kind, read = "NIfTI", _read_nifti
    elif content[128:132] == b"DICM" or content.startswith((b"\x02\x00", b"\x08\x00")):
        kind, read = "DICOM", _read_dicom
    else:
        return None
    try:
        values = read(content)
        if values.dtype.kind not in "biuf":
            raise InputError(f"the {kind} mask holds colours or vectors, not labels; export it as a label map")
    except InputError:
        raise
    except Exception:  # The readers raise many kinds of error on a damaged file.
        raise InputError(f"the file is not a whole {kind} mask; export it again") from None
    return _narrowed(values)


def _read_nrrd(content: bytes) -> np.ndarray:
    import nrrd

    start = io.BytesIO(content[:_MOST_NRRD_HEADER_BYTES])
    header = nrrd.read_header(start)
    # Such a header would make the reader open any file that it names.
    if _NRRD_REDIRECTIONS & {field.replace(" ", "") for field in header}:
        raise InputError("the NRRD file is only a header for data elsewhere; save header and data as one .nrrd file")
    if header["encoding"] not in ("raw", "gzip", "gz", "ascii", "text", "txt"):
        raise InputError("the NRRD file is compressed in a rare way; save it raw or with gzip")
    width, height = _one_slice(header["sizes"].tolist())
    if "space directions" in header:
        axes = np.array(header["space directions"][:2], float)[:, :2]
        is_ras = header.get("space", "").lower() in ("ras", "right-anterior-superior")
        is_las = header.get("space", "").lower() in ("las", "left-anterior-superior")
        if not _is_upright(axes * [-1 if is_ras else 1, -1 if is_ras or is_las else 1]):
            raise InputError(_TURNED)
    stored = content[start.tell() :]
    if header["encoding"] in ("gzip", "gz"):
        most = min(8 * width * height, _MOST_UNPACKED_BYTES)
        if inflated_size(memoryview(stored), most, zlib.MAX_WBITS | 16) > most:
            raise InputError("the NRRD file unpacks to more than its header says; export it again")
    return nrrd.read_data(header, io.BytesIO(stored), index_order="C").reshape(height, width)


def _read_nifti(content: bytes) -> np.ndarray:
    import nibabel

    if content.startswith(_GZIP):
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(_MOST_UNPACKED_BYTES + 1)
        if len(content) > _MOST_UNPACKED_BYTES:
            raise InputError(_TOO_LARGE)
    image = (nibabel.Nifti2Image if content[4:8] == b"n+2\0" else nibabel.Nifti1Image).from_bytes(content)
    width, height = _one_slice(image.shape)
    is_placed = image.header["sform_code"] or image.header["qform_code"]
    axes = image.affine[:2, :2].T
    # NIfTI's axes point the other way from DICOM's. A script that saves an array gives it the identity, or nothing.
    if not is_placed or _is_upright(axes):
        if width == height:
            raise InputError(_UNPLACED)
    elif not _is_upright(-axes):
        raise InputError(_TURNED)
    return np.asarray(image.dataobj).reshape(width, height).T


def _read_dicom(content: bytes) -> np.ndarray:
    from gbray.data.pixels.depth import PER_FILE
    from gbray.data.pixels.dicom import DicomFile, DicomFrames

    frames = DicomFrames(DicomFile(content), PER_FILE)
    if len(frames) > 1:
        raise InputError(_SLICES)
    # A window or a declared depth would scale class numbers to black.
    return frames.stored_values(0)


def _one_slice(sizes: Sequence[int]) -> tuple[int, int]:
    """The width and height. In both formats the first axis runs across the picture."""
    if len(sizes) < 2 or math.prod(sizes[2:]) != 1:
        raise InputError(_SLICES)
    check_pixels(sizes[0], sizes[1])
    return sizes[0], sizes[1]


def _is_upright(axes: np.ndarray) -> bool:
    """Whether the first axis runs along x and the second along y, as those of a picture do."""
    return bool(axes[0, 0] > abs(axes[0, 1]) and axes[1, 1] > abs(axes[1, 0]))


def _narrowed(values: np.ndarray) -> np.ndarray:
    """In a type that Pillow takes. Label maps are often saved as floats."""
    values = np.nan_to_num(values.astype(np.float32)).clip(0, 2**24)
    if (values != np.rint(values)).any():
        return np.ascontiguousarray(values, np.float32)
    if values.max() > 255 and values.ndim == 3:
        values = values // 256
    return np.ascontiguousarray(values, np.uint8 if values.max() <= 255 else np.int32)
