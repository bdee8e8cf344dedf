"""Reading a user's files within the limits."""

import os
from pathlib import Path, PurePosixPath

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data.limits import MAX_FILE_BYTES, MAX_TABLE_BYTES, check_bytes

_MOST_SEARCHED_FILES = 300_000


def read_limited(uri: str, most: int = MAX_FILE_BYTES) -> bytes:
    """Raises InputError for a file that is too large, without reading it, and OSError for one that cannot be read."""
    path = Path(uri)
    if not storage.is_s3(uri) and path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError("it is a pipe or a device, whose size is unknown; save it as a file")
    return storage.read(uri, lambda size: check_bytes(size, most))


def read_source(uri: str, most: int = MAX_FILE_BYTES) -> bytes:
    try:
        return read_limited(uri, most)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {uri}: {getattr(error, 'strerror', None) or error}") from None


def read_text(uri: str) -> str:
    """An annotation file. Errors do not name it, as its name may be a patient's."""
    try:
        return read_limited(uri, MAX_TABLE_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("the annotation file is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"the annotation file cannot be read ({type(error).__name__}); check its path") from None


def list_folder(folder: str) -> list[str]:
    """The files below the folder, without what operating systems and editors leave there."""
    try:
        return [name for name in storage.list_files(folder) if not _is_litter(PurePosixPath(name))]
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error}") from None


def search_folder(folder: str) -> list[str]:
    """`list_folder` for a folder that may be a whole disk: what can be read of it, and nothing if that is too much."""
    if storage.is_s3(folder):
        return list_folder(folder)
    names = list[str]()
    for visited, (parent, folders, files) in enumerate(os.walk(folder, followlinks=True)):
        folders[:] = [name for name in folders if not _is_litter(PurePosixPath(name))]
        start = Path(parent).relative_to(folder).as_posix()
        names += [f"{start}/{name}".removeprefix("./") for name in files if not name.startswith(".")]
        if visited + len(names) > _MOST_SEARCHED_FILES:
            return []
    return sorted(names)


def _is_litter(path: PurePosixPath) -> bool:
    is_hidden = any(part.startswith((".", "~$")) or part == "__MACOSX" for part in path.parts)
    return is_hidden or path.name.lower() in ("thumbs.db", "desktop.ini")
