"""Ctrl-C, SIGTERM and a hang-up as one exception, raised where it leaves nothing half done."""

import _thread
import faulthandler
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from traceback import walk_stack
from types import FrameType
from typing import Any

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SECONDS_BETWEEN_REMINDERS = 0.2
_MOST_SECONDS_DEFERRED = 30


class Stopped(KeyboardInterrupt):
    """Libraries let a KeyboardInterrupt through, so every stop signal raises one."""


@dataclass
class _State:
    received: int | None = None
    raised: bool = False
    deadline: float = 0
    deferrals: int = 0
    outer_imports: int = 0
    """The depth of the imports under way on entry: a study can run while its script is being imported."""


_state = _State()


@contextmanager
def stoppable(advice: str = "") -> Iterator[None]:
    """A stop signal unwinds the block, prints `advice`, and ends in KeyboardInterrupt for Ctrl-C or else SystemExit.

    A signal that the caller handles or ignores stays the caller's, and all handlers are as before afterwards.
    """
    if not _is_main_thread():
        yield
        return
    with _handlers_restored(), _handling():
        try:
            yield
        except BaseException:
            # The cleanup may have failed in its own way, as on a terminal that is gone.
            if not _state.received:
                raise
        if _state.received:
            _state.deferrals += 1
            if advice:
                with suppress(OSError):
                    print(advice, file=sys.stderr, flush=True)
            raise KeyboardInterrupt if _state.received == signal.SIGINT else SystemExit(128 + _state.received)


@contextmanager
def deferred() -> Iterator[None]:
    """A stop signal waits for the end of this block, though not for ever."""
    if not _is_main_thread():
        yield
        return
    _state.deferrals += 1
    try:
        yield
    finally:
        _state.deferrals -= 1
    if _state.received and not _state.raised and not _state.deferrals:
        _raise()


def is_stopping() -> bool:
    return _state.received is not None


@contextmanager
def _handlers_restored() -> Iterator[None]:
    """Ray and Tune install handlers of their own, and leave them."""
    before = {number: signal.getsignal(number) for number in signal.valid_signals()}
    reported_faults = faulthandler.is_enabled()
    try:
        yield
    finally:
        if not reported_faults:
            faulthandler.disable()
        for number, handler in before.items():
            if handler is not None and signal.getsignal(number) != handler:
                signal.signal(number, handler)


@contextmanager
def _handling() -> Iterator[None]:
    global _state
    defaults = (signal.SIG_DFL, signal.default_int_handler)
    unhandled = {number: handler for number in _STOP_SIGNALS if (handler := signal.getsignal(number)) in defaults}
    if not unhandled:
        yield
        return
    _state = _State(outer_imports=_import_depth(sys._getframe()))
    ended, report_unraisable = threading.Event(), sys.unraisablehook

    def remind() -> None:
        """A signal that was deferred, or whose exception was swallowed, comes again."""
        while not ended.wait(_SECONDS_BETWEEN_REMINDERS):
            if _state.received:
                _thread.interrupt_main(signal.Signals(_state.received))

    def report_others(unraisable: Any) -> None:
        if not isinstance(unraisable.exc_value, Stopped):
            report_unraisable(unraisable)

    reminder = threading.Thread(target=remind, daemon=True)
    reminder.start()
    sys.unraisablehook = report_others
    try:
        for number in unhandled:
            signal.signal(number, _on_signal)
        yield
    finally:
        _state.deferrals += 1
        ended.set()
        reminder.join()
        for number, handler in unhandled.items():
            signal.signal(number, handler)
        sys.unraisablehook = report_unraisable
        _state = _State()


def _on_signal(number: int, frame: FrameType | None) -> None:
    if not _state.received:
        _state.received = number
        _state.deadline = time.monotonic() + _MOST_SECONDS_DEFERRED
    is_cleaning_up = _state.raised and sys.exception() is not None
    # An exception in the middle of importing a native library can abort the process.
    is_importing = _import_depth(frame) > _state.outer_imports
    if not (_state.deferrals or is_cleaning_up or is_importing) or time.monotonic() > _state.deadline:
        _raise()


def _raise() -> None:
    _state.raised = True
    _state.deadline = time.monotonic() + _MOST_SECONDS_DEFERRED
    raise Stopped


def _import_depth(frame: FrameType | None) -> int:
    return sum(outer.f_code.co_filename.startswith("<frozen importlib") for outer, _ in walk_stack(frame))


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
