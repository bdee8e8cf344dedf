"""A model's classes, and which of them is positive."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from gbray.core.errors import InputError, suggest
from gbray.core.options import Options

_POSITIVE_WORDS = {"yes", "true", "positive", "pos", "present"}
_NEGATIVE_WORDS = {"0", "0.0", "-1", "-1.0", "no", "false", "negative", "neg", "absent"}
_NEGATIVE_WORDS |= {"normal", "healthy", "control", "benign"}
_GRADE_WORDS = ("none", "normal", "minimal", "low", "mild", "medium", "intermediate", "moderate", "high", "severe")

PatientRule = Literal["any", "majority"]


class Classes(Options):
    names: tuple[str, ...]
    """The classes that the model tells apart, in the order of its outputs."""
    positive: str
    negative: str | None = None
    """A detector's label for an image in which it finds nothing."""
    patient_rule: PatientRule = "any"
    """Whether a patient is positive with any positive image, or has the label of most of their images."""
    order: tuple[str, ...] = ()
    """The names from the lowest grade to the highest, if they are three or more grades."""

    @property
    def positive_index(self) -> int:
        return self.names.index(self.positive)


def order_grades(names: Sequence[str], given: Sequence[str]) -> tuple[str, ...]:
    """As the user gives them, or else by names that differ only in a number, or that are words such as mild."""
    if given:
        if sorted(given) != sorted(names) or len(names) < 3:
            raise InputError(f"grades: it takes three or more classes, each once. The data has {', '.join(names)}.")
        return tuple(given)
    numbered = [re.fullmatch(r"(\D*)(\d{1,9})([a-c]?)", name.casefold()) for name in names]
    places: dict[str, Any] = {}
    if all(numbered) and len({one[1] for one in numbered if one}) == 1:
        places = {name: (int(one[2]), one[3]) for name, one in zip(names, numbered, strict=True) if one}
    elif all(name.casefold() in _GRADE_WORDS for name in names):
        places = {name: _GRADE_WORDS.index(name.casefold()) for name in names}
    return tuple(sorted(places, key=places.__getitem__)) if len(places) > 2 else ()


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
