"""Waiting for a server that is away. A command fails at once, but a study that is under way waits."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

PATIENCE_SECONDS = 15 * 60
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4

_log = logging.getLogger(__name__)
_waiting = False


class OutageError(OSError):
    """A server's fault that may pass within `patience` seconds."""

    def __init__(self, server: str, message: str, patience: float = PATIENCE_SECONDS) -> None:
        super().__init__(message)
        self.server, self.patience = server, patience

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return OutageError, (self.server, str(self), self.patience)


@contextmanager
def waiting(enabled: bool = True) -> Iterator[None]:
    """Whether `outlast` waits, in all of this process's threads."""
    global _waiting
    before, _waiting = _waiting, enabled
    try:
        yield
    finally:
        _waiting = before


def outlast(call: Callable[[], T]) -> T:
    """Repeat a call, which must be safe to repeat, until its server is back or patience runs out."""
    server, pause = "", _FIRST_PAUSE
    deadlines: dict[float, float] = {}
    while True:
        try:
            result = call()
        except OutageError as error:
            # A server that comes back after a long absence may fail in other ways while it starts.
            deadline = deadlines.setdefault(error.patience, time.monotonic() + error.patience)
            if not _waiting or time.monotonic() > deadline:
                raise
            if not server and pause > _FIRST_PAUSE:
                server = error.server
                _log.warning("%s Trying again for up to %.0f s.", error, error.patience)
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        else:
            if server:
                _log.warning("%s is back.", server)
            return result
