"""Fitting a stage's training into the time that it has."""

import math
import time
from collections import deque
from statistics import median

from gbray.training.monitor import Monitor

_STEPS_REMEMBERED, _FEWEST_STEPS = 50, 3


class Pace:
    """Predicting an image is taken to cost as much as training on it."""

    def __init__(self, monitor: Monitor, epoch_size: int) -> None:
        self.monitor, self.epoch_size = monitor, epoch_size
        self._seconds_an_image: deque[float] = deque(maxlen=_STEPS_REMEMBERED)
        self._last = time.monotonic()

    def step(self, images: int) -> None:
        self._seconds_an_image.append((time.monotonic() - self._last) / images)
        self._last = time.monotonic()

    def must_stop(self) -> bool:
        is_late = self._epochs_left() <= 0
        self.monitor.is_hurried |= is_late
        return is_late

    def epochs_to_skip(self, remaining: int) -> int:
        """Spread evenly, so that the learning rate still runs through its whole schedule."""
        fitting = self._epochs_left()
        if fitting >= remaining or remaining == 1:
            return 0
        self.monitor.is_hurried = True
        return math.ceil(remaining / max(1, math.floor(fitting))) - 1

    def _epochs_left(self) -> float:
        if self.monitor.deadline is None or len(self._seconds_an_image) < _FEWEST_STEPS:
            return math.inf
        images = (self.monitor.deadline - time.time()) / median(self._seconds_an_image)
        return (images - self.monitor.images_to_predict) / self.epoch_size
