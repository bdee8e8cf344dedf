"""Exchanging some files of a folder for others, all of them or none, where only single files can be replaced."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import SupportsBytes

from gbray.core import storage
from gbray.core.storage.outages import waiting

_WORK = ".gbray-swap"
_JOURNAL = f"{_WORK}/journal.json"


def swap(folder: str, leaving: Sequence[str], arriving: Mapping[str, SupportsBytes], keep_in: str | None) -> None:
    """Files leave and arrive in the order given. Those that leave go to the subfolder `keep_in`, or else are removed.

    Nothing leaves until all the new files are stored. The caller holds a lock on the folder, and has called `recover`.
    """
    aside = keep_in or f"{_WORK}/old"
    digests = {name: digest(content) for name, content in arriving.items()}
    journal = {"aside": aside, "leaving": list(leaving), "arriving": digests}
    try:
        for name, content in arriving.items():
            storage.write(f"{folder}/{_WORK}/new/{name}", bytes(content))
        storage.write(f"{folder}/{_JOURNAL}", json.dumps(journal).encode())
        for name in leaving:
            storage.move(f"{folder}/{name}", f"{folder}/{aside}/{name}")
        for name in arriving:
            storage.move(f"{folder}/{_WORK}/new/{name}", f"{folder}/{name}")
        storage.remove(f"{folder}/{_JOURNAL}")
    finally:
        # What cannot be undone or cleared now is left to the next `recover`.
        with waiting(False), suppress(OSError):
            recover(folder)
    _remove_empty_folders(folder, leaving)


def recover(folder: str) -> None:
    """Undo a swap that did not finish, and clear away its work. This can itself be interrupted and repeated."""
    if storage.exists(f"{folder}/{_JOURNAL}"):
        _undo(folder, **json.loads(storage.read(f"{folder}/{_JOURNAL}")))
        storage.remove(f"{folder}/{_JOURNAL}")
    for name in storage.list_files(f"{folder}/{_WORK}"):
        storage.remove(f"{folder}/{_WORK}/{name}")
    storage.remove_empty_tree(f"{folder}/{_WORK}")


def _undo(folder: str, aside: str, leaving: list[str], arriving: dict[str, str]) -> None:
    gone = [name for name in leaving if storage.exists(f"{folder}/{aside}/{name}")]
    for name, expected in reversed(arriving.items()):
        is_new = name in gone or name not in leaving
        if is_new and digest_of(f"{folder}/{name}") == expected:
            storage.remove(f"{folder}/{name}")
    for name in reversed(gone):
        # On S3 a move is a copy and then a removal, so a file can be in both places.
        if digest_of(f"{folder}/{name}") in (None, digest_of(f"{folder}/{aside}/{name}")):
            storage.move(f"{folder}/{aside}/{name}", f"{folder}/{name}")
    _remove_empty_folders(folder, [*arriving, *(f"{aside}/{name}" for name in leaving)])


def digest(content: SupportsBytes) -> str:
    return hashlib.sha256(bytes(content)).hexdigest()


def digest_of(uri: str) -> str | None:
    return digest(storage.read(uri)) if storage.exists(uri) else None


def _remove_empty_folders(folder: str, names: Sequence[str]) -> None:
    parents = {str(parent) for name in names for parent in PurePosixPath(name).parents[:-1]}
    for parent in sorted(parents, reverse=True):
        storage.remove_if_empty(f"{folder}/{parent}")
