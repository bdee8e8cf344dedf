"""A results folder holds one whole result, whose files a record lists. Any other file in it is the user's."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase
from itertools import count
from typing import Literal, SupportsBytes

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.core.hashing import hash_values
from gbray.core.storage.swap import digest, digest_of, recover, swap

Kind = Literal["study", "evaluation", "comparison", "prediction", "check", "export", "feedback", "failure"]
"""A failure is what a command that gave no result says about the cause."""

EARLIER = "earlier"
_RECORD = ".gbray-result.json"
_SUMMARY = "summary.json"
_PAIRED = ("disagreements.csv", "predictions-a.csv", "predictions-b.csv")
_TESTED = (_SUMMARY, "report.html", "metrics.csv", "confusion.csv", "curves.csv", "predictions.csv", "audit.csv")
_TABLES = ("split.csv", "arms.csv", "seeds.csv", "trials.csv", "comparisons.csv")
_QUESTIONS = ("suspects.csv", "learning-curve.csv", "checklist.md")
USUAL_FILES: dict[Kind, tuple[str, ...]] = {
    "study": (*_TESTED, *_TABLES, *_QUESTIONS, "model-card.md", "model/model.json", "model/weights.safetensors"),
    "evaluation": (*_TESTED, "left-out.csv"),
    "comparison": (_SUMMARY, "report.html", "metrics.csv", "audit.csv", "left-out.csv", *_PAIRED),
    "prediction": (_SUMMARY, "predictions.csv", "frames.csv", "skipped.csv"),
    "check": ("audit.csv", "contact-sheet.png"),
    "feedback": (_SUMMARY, "manifest.csv", "readings.csv", "held-back.csv", "left-out.csv"),
    "failure": ("problems.csv", "failures.txt"),
}

# gbray 0.1.0 kept no record. Its folders are known by a file's text, and its files by their names.
_SIGNS: tuple[tuple[Kind, str, bytes], ...] = (
    ("study", _SUMMARY, b'"model_uri": "models:/'),
    ("evaluation", _SUMMARY, b'"left_out": '),
    ("check", "audit.csv", b"severity,file,row,finding,detail"),
    ("failure", "problems.csv", b"file,row,problem,detail"),
    ("failure", "failures.txt", b"Traceback"),
)
_FIGURES = ("curves.p??", "confusion.p??", "search.p??", "arms.p??", "training-*.p??", "gan-*.p??")


@dataclass(frozen=True)
class Result:
    kind: Kind
    key: str
    """The same for results that can stand in for each other."""
    files: dict[str, str]
    """Each file's hash, as it was written."""


def kind_in(folder: str) -> Kind | None:
    with _opened(folder) as held:
        return held.kind if held else None


def users_files(folder: str, names: Iterable[str]) -> list[str]:
    """Those of the names that are taken by something that is no part of a result."""
    with _opened(folder) as held:
        return _users_files(folder, held, names)


def check_names_are_free(folder: str, names: Iterable[str]) -> None:
    _refuse(folder, users_files(folder, names))


def write_result(folder: str, kind: Kind, files: Mapping[str, SupportsBytes], key: str = "") -> None:
    """Put the files in place of the folder's result, which is moved aside unless they repeat it.

    They repeat it if `key`, the tables and the weights are the same. The other files hold dates and counts of stages.
    """
    digests = {name: digest(content) for name, content in files.items()}
    lasting = {name: digests[name] for name in sorted(files) if name.endswith((".csv", ".safetensors"))}
    result = Result(kind, hash_values(kind, key, lasting), digests)
    # `summary.json` leaves first and arrives last, so a folder that has it is whole.
    arriving: dict[str, SupportsBytes] = {_RECORD: _encode(result)}
    arriving |= {name: files[name] for name in sorted(files, key=_SUMMARY.__eq__)}
    with _opened(folder) as held:
        _refuse(folder, _users_files(folder, held, files))
        is_spare = not held or ((held.key == result.key or held.kind == "failure") and _is_unchanged(folder, held))
        aside = None if is_spare else _free_place(folder)
        swap(folder, _present(folder, held), arriving, aside)
    if aside:
        print(f"The earlier result in {folder} was moved to {folder}/{aside}", file=sys.stderr)


def add_to_result(folder: str, name: str, content: bytes) -> None:
    with _opened(folder) as held:
        if held is None:
            raise InputError(f"{folder} holds no result to add {name} to.")
        _refuse(folder, _users_files(folder, held, [name]))
        storage.write(f"{folder}/{_RECORD}", _encode(replace(held, files=held.files | {name: digest(content)})))
        storage.write(f"{folder}/{name}", content)


def remove_failure(folder: str) -> bool:
    """Says whether it did. A failure in whose files the user has written stays."""
    with _opened(folder) as held:
        if not (held and held.kind == "failure" and _is_unchanged(folder, held)):
            return False
        for name in _present(folder, held):
            storage.remove(f"{folder}/{name}")
        return True


@contextmanager
def _opened(folder: str) -> Iterator[Result | None]:
    """The folder's result, while no other command works there."""
    with storage.locked(hash_values(storage.real_location(folder))):
        recover(folder)
        yield _recorded(folder) or _recognised(folder)


def _recorded(folder: str) -> Result | None:
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        record = json.loads(storage.read(f"{folder}/{_RECORD}"))
        result = Result(record["kind"], record["key"], record["files"])
        # Emptying a folder by hand usually leaves the hidden record behind.
        if any(storage.exists(f"{folder}/{name}") for name in result.files):
            return result
    return None


def _recognised(folder: str) -> Result | None:
    """A result without a record. Nothing tells whether it was edited, so it is always kept."""
    for kind, sign, text in _SIGNS:
        if storage.exists(f"{folder}/{sign}") and text in storage.read(f"{folder}/{sign}"):
            return Result(kind, "", dict.fromkeys(_names_without_record(folder, kind), ""))
    return None


def _names_without_record(folder: str, kind: Kind) -> list[str]:
    # gbray 0.1.0 wrote none of the questions' files, so any of those names is the user's.
    names = [name for name in (*USUAL_FILES[kind], *USUAL_FILES["failure"]) if name not in _QUESTIONS]
    if kind in ("study", "evaluation"):
        figures = storage.list_files(f"{folder}/figures")
        figures = [name for name in figures if any(fnmatchcase(name, pattern) for pattern in _FIGURES)]
        names += [f"figures/{name}" for name in figures]
        names += [f"gan-samples-{name.removeprefix('gan-')}" for name in figures if fnmatchcase(name, "gan-*.png")]
        # It let commands write into each other's folders.
        names += ["phantoms.png", "contact-sheet.png", "left-out.csv"]
    return names


def _present(folder: str, held: Result | None) -> list[str]:
    names = sorted(held.files if held else (), key=_SUMMARY.__ne__)
    return [name for name in (*names, _RECORD) if storage.exists(f"{folder}/{name}")]


def _is_unchanged(folder: str, held: Result) -> bool:
    return all(digest_of(f"{folder}/{name}") in (written, None) for name, written in held.files.items())


def _users_files(folder: str, held: Result | None, names: Iterable[str]) -> list[str]:
    own = set(_present(folder, held))
    others = [name for name in names if name not in own]
    return [name for name in others if storage.exists(f"{folder}/{name}") or os.path.lexists(f"{folder}/{name}")]


def _refuse(folder: str, taken: list[str]) -> None:
    if taken:
        raise InputError(
            f"The results would replace files in {folder} that are no part of an earlier result: {', '.join(taken)}. "
            "Move them, or choose another folder with --out."
        )


def _free_place(folder: str) -> str:
    taken = {name.partition("/")[0] for name in storage.list_files(f"{folder}/{EARLIER}")}
    return next(f"{EARLIER}/{number}" for number in count(1) if str(number) not in taken)


def _encode(result: Result) -> bytes:
    return json.dumps({"format_version": 1} | asdict(result), indent=1).encode()
