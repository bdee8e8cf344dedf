"""How many files are done: a bar in a terminal, and plain lines in a notebook or a job's log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

_SECONDS_BETWEEN_LINES = 20


@contextmanager
def counting(total: int) -> Iterator[Callable[[int], None]]:
    """Gives the function that takes the number of files just done."""
    console = Console(stderr=True, force_jupyter=False, highlight=False)
    columns = "Predicting", BarColumn(), MofNCompleteColumn(), "files", TimeRemainingColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task, done, last_line = bar.add_task("", total=total), 0, time.monotonic()

    def advance(files: int) -> None:
        nonlocal done, last_line
        done += files
        bar.advance(task, files)
        if not console.is_terminal and (done == total or time.monotonic() - last_line > _SECONDS_BETWEEN_LINES):
            last_line = time.monotonic()
            console.print(f"{done:,} of {total:,} files are done")

    with bar:
        yield advance
