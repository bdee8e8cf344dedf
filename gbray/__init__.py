"""Searched, tested and registered models from small medical image sets."""

from gbray.api import compare, evaluate, export, feedback, load, predict, run
from gbray.core.errors import ExportFailedError, InputError, StudyFailedError

__all__ = [
    "ExportFailedError",
    "InputError",
    "StudyFailedError",
    "compare",
    "evaluate",
    "export",
    "feedback",
    "load",
    "predict",
    "run",
]
