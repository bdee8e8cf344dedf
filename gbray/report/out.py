"""The folder that takes the results, and the only place that names patients' files."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import SupportsBytes

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data.dataset import DataError
from gbray.data.source import Source
from gbray.data.tables import to_csv
from gbray.report import folder
from gbray.report.folder import USUAL_FILES, Kind

_CHECK, _FAILED = "check", "failed"
_SUBFOLDERS = ("model", "figures", "masks", folder.EARLIER, _CHECK, _FAILED)


def check_study_out(out: str, source: Source) -> None:
    with _usable(out, source):
        folder.check_names_are_free(out, USUAL_FILES["study"])


def check_evaluation_out(out: str, source: Source, kind: Kind = "evaluation") -> None:
    with _usable(out, source):
        if folder.kind_in(out) == "study":
            raise InputError("--out holds a study's results, which this would overwrite. Choose another folder.")
        folder.check_names_are_free(out, USUAL_FILES[kind])


def place_for_check(out: str, source: Source) -> str:
    """An audit does not take the place of any other result."""
    with _usable(out, source):
        place = out if folder.kind_in(out) in (None, "check", "failure") else f"{out}/{_CHECK}"
        folder.check_names_are_free(place, USUAL_FILES["check"])
    return place


def write_result(out: str, kind: Kind, files: Mapping[str, SupportsBytes], key: str = "") -> None:
    folder.write_result(out, kind, files, key)
    _forget_failures(out)


def write_evaluation(out: str, files: Mapping[str, SupportsBytes], kind: Kind = "evaluation") -> None:
    with writing_to(out):
        write_result(out, kind, files, key=bytes(files["summary.json"]).decode())


def write_failure(out: str, name: str, content: bytes) -> str:
    """Gives the file's location. It stays apart from any result in the folder, which it does not describe."""
    is_free = folder.kind_in(out) in (None, "failure") and not folder.users_files(out, [name])
    place = out if is_free else f"{out}/{_FAILED}"
    folder.write_result(place, "failure", {name: content})
    return f"{place}/{name}"


@contextmanager
def naming_problems(out: str) -> Iterator[None]:
    """A data set's errors get counts in the message, which may go to a shared log, and names in `problems.csv`."""
    try:
        yield
    except DataError as error:
        rows = [(problem.name, problem.row, problem.cause, problem.detail) for problem in error.problems]
        location = write_failure(out, "problems.csv", to_csv(["file", "row", "problem", "detail"], rows))
        raise InputError(f"{error}\nThe files are named in {location}") from None
    _forget_failures(out)


@contextmanager
def writing_to(out: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to --out {out}: {error}") from None


def _forget_failures(out: str) -> None:
    folder.remove_failure(out)
    if folder.remove_failure(f"{out}/{_FAILED}"):
        storage.remove_if_empty(f"{out}/{_FAILED}")


@contextmanager
def _usable(out: str, source: Source) -> Iterator[None]:
    """The block may look into the folder."""
    if _is_among_data(out, source):
        raise InputError("--out would write among the data's own files. Choose another folder.")
    storage.close_store(str(storage.home()))
    with writing_to(out):
        probe = f"{out}/.writable-{uuid.uuid4().hex}"
        storage.write(probe, b"")
        storage.remove(probe)
        yield


def _is_among_data(out: str, source: Source) -> bool:
    """Results beside a manifest could replace its neighbours, and in a data folder they would be read as data."""
    places = {storage.real_location(place) for place in (out, *(f"{out}/{name}" for name in _SUBFOLDERS))}
    if storage.exists(source.path):
        beside = storage.resolve("..", source.path)
        folders = (
            beside,
            storage.resolve("..", storage.real_location(source.path)),
            storage.resolve(source.root, beside),
        )
        return any(storage.real_location(one) in places for one in folders)
    return any(f"{place}/".startswith(f"{tree}/") for tree in _trees(source.path) for place in places)


def _trees(data: str) -> set[str]:
    """Where a data folder really is, and where the links in it lead."""
    trees = {storage.real_location(data)}
    for parent, folders, _ in os.walk(data, followlinks=True):
        for link in [Path(parent, name) for name in folders if Path(parent, name).is_symlink()]:
            target = storage.real_location(str(link))
            if target in trees:
                folders.remove(link.name)  # Links may lead in a circle.
            trees.add(target)
    return trees
