"""MATLAB files, within the limits."""

import io
import struct
from collections.abc import Sequence
from typing import Any

from gbray.core.errors import InputError
from gbray.data.limits import MAX_FILE_BYTES, check_bytes, inflated_size

_HEADER_BYTES = 128
_COMPRESSED = 15


def read_mat(content: bytes, names: Sequence[str]) -> dict[str, Any]:
    """Those of the named variables that the file has."""
    from scipy.io import loadmat

    try:
        check_bytes(_unpacked_size(content), 2 * MAX_FILE_BYTES)
        return loadmat(io.BytesIO(content), variable_names=names)
    except InputError as error:
        raise InputError(f"The MAT file cannot be read: unpacked, {error}.") from None
    except Exception as error:  # SciPy raises many kinds of error on a damaged file.
        raise InputError(f"The file is not a readable MAT file ({error}). Save it with MATLAB's -v7 option.") from None


def _unpacked_size(content: bytes) -> int:
    order, at, size = "<" if content[126:128] == b"IM" else ">", _HEADER_BYTES, 0
    while at + 8 <= len(content) and size <= 2 * MAX_FILE_BYTES:
        kind, length = struct.unpack_from(f"{order}II", content, at)
        if not length:
            break
        part = memoryview(content)[at + 8 : at + 8 + length]
        size += inflated_size(part, 2 * MAX_FILE_BYTES) if kind == _COMPRESSED else len(part)
        at += 8 + length
    return size
