"""The ways in which gbray fails on purpose."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The user's file, option or data is wrong. The message names the cause and the fix."""


class StudyFailedError(RuntimeError):
    """The input was fine, but the study gave no model."""


class ExportFailedError(RuntimeError):
    """The model was fine, but its export does not answer as it does."""


class SetupError(RuntimeError):
    """The storage or the installation is at fault. The study resumes once that is mended."""

    @classmethod
    def of(cls, error: OSError) -> "SetupError":
        return cls(f"A disk is full: {error}." if is_full(error) else f"{str(error).rstrip('.')}.")


class DamagedStageError(OSError):
    """A stage that was finished is gone or unreadable, so it has to run again."""


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or lists them when none is near."""
    names = sorted(valid)
    nearest = get_close_matches(name, names, n=1) or get_close_matches(name.lower(), names, n=1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."
