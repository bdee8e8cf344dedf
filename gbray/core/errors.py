"""The two ways in which gbray fails on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The user's file, option or data is wrong. The message names the cause and the fix."""


class StudyFailedError(RuntimeError):
    """The input was fine, but the study gave no model."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or lists them when none is near."""
    names = sorted(valid)
    nearest = get_close_matches(name, names, n=1) or get_close_matches(name.lower(), names, n=1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."
