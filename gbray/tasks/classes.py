"""A model's classes, and which of them is positive."""

from collections.abc import Mapping
from typing import Literal

from gbray.core.errors import InputError, suggest
from gbray.core.options import Options

_POSITIVE_WORDS = {"yes", "true", "positive", "pos", "present"}
_NEGATIVE_WORDS = {"0", "0.0", "-1", "-1.0", "no", "false", "negative", "neg", "absent"}
_NEGATIVE_WORDS |= {"normal", "healthy", "control", "benign"}

PatientRule = Literal["any", "majority"]


class Classes(Options):
    names: tuple[str, ...]
    """The classes that the model tells apart, in the order of its outputs."""
    positive: str
    negative: str | None = None
    """A detector's label for an image in which it finds nothing."""
    patient_rule: PatientRule = "any"
    """Whether a patient is positive with any positive image, or has the label of most of their images."""

    @property
    def positive_index(self) -> int:
        return self.names.index(self.positive)


def choose_positive(counts: Mapping[str, int], wanted: str | None) -> str:
    """The class that the user named, in any case, or else the rarest of those whose names do not speak against it."""
    if wanted is None:
        named = [name for name in counts if name.casefold() in _POSITIVE_WORDS]
        possible = [name for name in counts if name.casefold() not in _NEGATIVE_WORDS]
        return min(sorted(named or possible or counts), key=counts.__getitem__)
    for name in counts:
        if name.casefold() == wanted.casefold():
            return name
    raise InputError(f"positive: the data has no class '{wanted}' to learn. {suggest(wanted, counts)}")
