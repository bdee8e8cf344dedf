"""Searched, tested and registered models from small medical image sets."""

from gbray.api import evaluate, load, run
from gbray.core.errors import InputError, StudyFailedError

__all__ = ["InputError", "StudyFailedError", "evaluate", "load", "run"]
