"""The folder that takes the results, and the only place that names patients' files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from gbray import storage
from gbray.data.dataset import DataError
from gbray.data.source import Source
from gbray.data.tables import to_csv
from gbray.errors import InputError


def check_out(out: str, source: Source) -> None:
    """Results beside a manifest could replace its neighbours, and in a data folder they would be read as data."""
    is_beside = storage.exists(source.path) and out == storage.resolve("..", source.path)
    if is_beside or f"{out}/".startswith(f"{source.path}/"):
        raise InputError("--out would write among the data's own files. Choose another folder.")
    try:
        storage.write(f"{out}/.writable", b"")
        storage.remove(f"{out}/.writable")
    except OSError as error:
        raise InputError(f"Cannot write to --out {out}: {error}") from None


def check_evaluation_out(out: str, source: Source) -> None:
    check_out(out, source)
    if storage.exists(f"{out}/split.csv"):
        raise InputError("--out holds a study's results, which this would overwrite. Choose another folder.")


def write_evaluation(out: str, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        storage.write(f"{out}/{name}", content)


@contextmanager
def naming_problems(out: str) -> Iterator[None]:
    """A data set's errors get counts in the message, which may go to a shared log, and names in `problems.csv`."""
    try:
        yield
    except DataError as error:
        rows = [(problem.name, problem.row, problem.cause, problem.detail) for problem in error.problems]
        storage.write(f"{out}/problems.csv", to_csv(["file", "row", "problem", "detail"], rows))
        raise InputError(f"{error}\nThe files are named in {out}/problems.csv") from None
    storage.remove(f"{out}/problems.csv")
