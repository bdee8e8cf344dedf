"""Searched, tested and registered models from small medical image sets."""

from gbray.api import compare, evaluate, feedback, load, predict, run
from gbray.core.errors import InputError, StudyFailedError

__all__ = ["InputError", "StudyFailedError", "compare", "evaluate", "feedback", "load", "predict", "run"]
