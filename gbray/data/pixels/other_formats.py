"""The names of picture formats that gbray does not read, so that such a file is not called damaged."""

import re
from typing import NamedTuple

_CONVERT = "convert it to PNG"
_SLICE = "export each slice as PNG or DICOM"
_RECODE = "convert it to MP4"


class _Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    start: bytes
    """A pattern for its first bytes."""
    advice: str


_FORMATS = (
    _Format("a GIF", (".gif",), rb"GIF8", f"{_CONVERT}, or to MP4 if it moves"),
    _Format("a WebP picture", (".webp",), rb"RIFF....WEBP", _CONVERT),
    _Format("a HEIC or AVIF picture", (".heic", ".heif", ".avif"), rb"....ftyp(hei[cx]|mif1|avif)", _CONVERT),
    _Format("a JPEG 2000 picture", (".jp2", ".j2k"), rb"....jP  |\xff\x4f\xff\x51", _CONVERT),
    _Format("a PGM or PPM picture", (".pgm", ".ppm"), rb"P[2356]\s", _CONVERT),
    _Format("NRRD, which is read only as a mask", (".nrrd",), rb"NRRD", _SLICE),
    _Format("NIfTI, which is read only as a mask", (".nii", ".nii.gz"), rb".{344}n\+1|....n\+2", _SLICE),
    _Format("gzipped, as NIfTI volumes are", (), rb"\x1f\x8b", f"unpack it, or {_SLICE}"),
    _Format("a MetaImage", (".mha", ".mhd"), rb"ObjectType *=", _SLICE),
    _Format("a NumPy array", (".npy", ".npz"), rb"\x93NUMPY", "save each picture as PNG"),
    _Format("HDF5", (".h5", ".hdf5"), rb"\x89HDF", "save each picture as PNG"),
    _Format("a Matroska or WebM video", (".mkv", ".webm"), rb"\x1a\x45\xdf\xa3", _RECODE),
    _Format("a Windows Media video", (".wmv",), rb"\x30\x26\xb2\x75", _RECODE),
    _Format("an MPEG stream", (".mpg", ".mpeg"), rb"\x00\x00\x01[\xba\xb3]", _RECODE),
    _Format("a PDF", (".pdf",), rb"%PDF", "export the picture itself as PNG or DICOM"),
    _Format("an archive", (".zip", ".rar", ".7z", ".tar", ".tar.gz", ".tgz"), rb"PK\x03\x04|Rar!|7z\xbc", "unpack it"),
    _Format("a Git LFS pointer", (), rb"version https://git-lfs", "fetch the picture with git lfs pull"),
)


def why_unread(content: bytes) -> str | None:
    return next((_cause(one) for one in _FORMATS if re.match(one.start, content, re.DOTALL)), None)


def why_name_is_unread(name: str) -> str | None:
    return next((_cause(one) for one in _FORMATS if name.lower().endswith(one.suffixes)), None)


def _cause(found: _Format) -> str:
    return f"the file is {found.name}; {found.advice}"
