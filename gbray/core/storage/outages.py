"""Waiting for a server that is away. A command fails at once, but a study that is under way waits."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import tenacity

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
    deadlines: dict[float, float] = {}
    announced: list[str] = []

    def is_hopeless(state: Any) -> bool:
        # A server that comes back after a long absence may fail in other ways while it starts.
        patience = state.outcome.exception().patience
        deadline = deadlines.setdefault(patience, time.monotonic() + patience)
        return not _waiting or time.monotonic() > deadline

    def announce(state: Any) -> None:
        """A single failure is not worth a line."""
        if state.attempt_number == 2:
            error = state.outcome.exception()
            announced.append(error.server)
            _log.warning("%s Trying again for up to %.0f s.", error, error.patience)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(OutageError),
        wait=tenacity.wait_exponential(multiplier=_FIRST_PAUSE, max=_LONGEST_PAUSE),
        stop=is_hopeless,
        before_sleep=announce,
        reraise=True,
    )
    result = retrying(call)
    for server in announced:
        _log.warning("%s is back.", server)
    return result
