"""Files in local folders and on S3, addressed by path or `s3://` URI.

What is written locally is closed to the machine's other users, as much of it names or shows patients.
"""

import fcntl
import os
import stat
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from gbray.core.storage import s3

_FOLDERS_ABOUT_PATIENTS = ("studies", "stages", "feedback", "checks", "evaluations")


class FileInfo(NamedTuple):
    name: str
    size: int
    modified: float


def home() -> Path:
    """Where gbray keeps its own files on this machine."""
    return Path(os.environ.get("GBRAY_HOME") or "~/.gbray").expanduser().absolute()


def default_root() -> str:
    """The storage of a study that names none."""
    return resolve(os.environ.get("GBRAY_STORAGE") or str(home()))


def is_s3(uri: str) -> bool:
    return uri.startswith("s3://")


def resolve(uri: str, base: str = ".") -> str:
    """`uri` as an absolute location. A relative one is taken from the folder `base`."""
    if is_s3(uri):
        return uri.rstrip("/")
    if is_s3(base):
        return "s3://" + os.path.normpath(f"{base.removeprefix('s3://')}/{uri}")
    return os.path.normpath(Path(base).absolute() / Path(uri).expanduser())


def real_location(uri: str) -> str:
    """Where an absolute location leads, through any symbolic links."""
    return resolve(".", uri) if is_s3(uri) else os.path.realpath(uri)


def read(uri: str, admit: Callable[[int], None] = lambda size: None) -> bytes:
    """Raises FileNotFoundError when nothing is there. `admit` gets the size first, and may refuse it by raising."""
    if is_s3(uri):
        return s3.request("get_object", uri, admit)["Body"]
    admit(Path(uri).stat().st_size)
    return Path(uri).read_bytes()


def exists(uri: str) -> bool:
    if not is_s3(uri):
        return os.path.isfile(uri)  # noqa: PTH113 (unlike pathlib, it takes any text)
    try:
        s3.request("head_object", uri)
    except FileNotFoundError:
        return False
    return True


def write(uri: str, content: bytes) -> None:
    """Replace the file, so that a reader sees all of the old content or all of the new."""
    if is_s3(uri):
        s3.request("put_object", uri, Body=content)
        return
    with _draft(uri, content) as draft:
        draft.replace(uri)


def create(uri: str, content: bytes) -> bool:
    """Write the file only if none exists, and say whether this call was the one that did.

    A request whose answer was lost is sent again, and then finds its own file. So False alone proves no rival.
    """
    try:
        if is_s3(uri):
            s3.request("put_object", uri, Body=content, IfNoneMatch="*")
        else:
            with _draft(uri, content) as draft:
                os.link(draft, uri)
    except FileExistsError:
        return False
    return True


def remove(uri: str) -> None:
    if is_s3(uri):
        s3.request("delete_object", uri)
    else:
        Path(uri).unlink(missing_ok=True)


def move(source: str, target: str) -> None:
    """Within one disk or one S3 store. A file at `target` is replaced."""
    if is_s3(source):
        s3.request("copy_object", target, CopySource=source.removeprefix("s3://"))
        remove(source)
    else:
        make_folder(Path(target).parent)
        Path(source).replace(target)


def list_files(folder: str) -> list[str]:
    """Every file below the folder, relative to it and sorted. Empty when there is no such folder."""
    if is_s3(folder):
        return [entry.name for entry in list_entries(folder)]
    walk = os.walk(folder, followlinks=True, onerror=_refuse_unreadable)
    return sorted((Path(parent) / name).relative_to(folder).as_posix() for parent, _, names in walk for name in names)


def list_entries(folder: str) -> list[FileInfo]:
    """`list_files` with sizes and times."""
    if is_s3(folder):
        return sorted(FileInfo(*found) for found in s3.objects(folder))
    entries = []
    for name in list_files(folder):
        with suppress(FileNotFoundError):
            status = Path(folder, name).stat()
            entries.append(FileInfo(name, status.st_size, status.st_mtime))
    return entries


def remove_if_empty(folder: str) -> None:
    if not is_s3(folder):
        with suppress(OSError):
            Path(folder).rmdir()


def remove_empty_tree(folder: str) -> None:
    for parent, _, _ in os.walk(folder, topdown=False):
        remove_if_empty(parent)


def make_folder(folder: Path) -> None:
    """With its parents. Folders that exist stay as they are."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(_allowed_in(folder.parent), exist_ok=True)


def close_to_others(folder: str) -> None:
    """For a folder that gbray made. One that is missing, another user's or on a read-only disk stays as it is."""
    if not is_s3(folder):
        with suppress(OSError):
            path = Path(folder)
            path.chmod(path.stat().st_mode & (_allowed_in(path) | stat.S_ISGID))


def close_store(root: str) -> None:
    """gbray 0.1.0 left these folders open. The root may hold the user's own files, so it stays as it is."""
    for name in _FOLDERS_ABOUT_PATIENTS:
        close_to_others(f"{root}/{name}")


@contextmanager
def locked(name: str, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """One at a time among the processes that share `GBRAY_HOME`, as the drivers of a cluster's jobs do."""
    make_folder(home() / "locks")
    with (home() / "locks" / name).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _allowed_in(folder: Path) -> int:
    """The owner's permissions alone. A folder's setgid bit says that it is shared, so there its group's too."""
    return 0o770 if folder.stat().st_mode & stat.S_ISGID else 0o700


def _refuse_unreadable(error: OSError) -> None:
    """The folder's name may be a patient's."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise OSError(error.errno, f"a folder in it cannot be read ({error.strerror})")


@contextmanager
def _draft(path: str, content: bytes) -> Iterator[Path]:
    draft = Path(path).with_name(f".{uuid.uuid4().hex}.draft")
    make_folder(draft.parent)
    try:
        draft.touch(_allowed_in(draft.parent) & 0o666)
        draft.write_bytes(content)
        yield draft
    finally:
        draft.unlink(missing_ok=True)
