"""A study's time limit: when training has to end, and how long the report may take."""

import math
import time

from gbray.core.errors import StudyFailedError

_LEAST_CLOSING_SECONDS = 8
# A longer study has more members to choose among, store and ask.
_SHORT_LIMIT, _EXTRA_CLOSING_SHARE, _MOST_EXTRA_CLOSING_SECONDS = 90, 0.03, 120
_SECONDS_AFTER_THE_PICTURES = 3


class OutOfTimeError(Exception):
    """Training has to end now."""


class Clock:
    def __init__(self, limit: float | None, started: float | None = None) -> None:
        self.limit = limit or math.inf
        self.end = (started or time.time()) + self.limit
        self._closing, self._cpu_at_start = float(_LEAST_CLOSING_SECONDS), time.process_time()

    def set_aside_for_closing(self) -> None:
        """Call this once the inputs are ready. Their cost shows how quick the machine is, and how large the data."""
        opening = time.process_time() - self._cpu_at_start
        extra = min(max(self.limit - _SHORT_LIMIT, 0) * _EXTRA_CLOSING_SHARE, _MOST_EXTRA_CLOSING_SECONDS)
        self._closing = max(self._closing, opening) + extra

    @property
    def seconds_to_train(self) -> float:
        return self.end - self._closing - time.time()

    @property
    def seconds_for_pictures(self) -> float:
        return self.end - _SECONDS_AFTER_THE_PICTURES - time.time()

    def check(self) -> None:
        if self.seconds_to_train <= 0:
            raise OutOfTimeError

    def too_short(self) -> StudyFailedError:
        return StudyFailedError(
            f"time_limit: no model finished within {self.limit:g} s, of which the last {self._closing:.0f} are kept "
            "for the report, so none is registered. Give a longer limit. Finished stages are kept, and count for it."
        )
