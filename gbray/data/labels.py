"""Labels as people type them: one class in several spellings, and the slips that would become classes."""

import re
from collections import Counter
from dataclasses import replace
from difflib import get_close_matches

from gbray.data.dataset import Problem
from gbray.data.source import Entry
from gbray.data.tables import folded

_PUNCTUATION = " .,;:!?*'\"`()"
_RARE_SHARE = 0.05
_FEWEST_ROWS, _MOST_CLASSES = 10, 100
_STRAY = "the label differs from a commoner one only in punctuation; correct it, or give the class a name of its own"
_MISSPELLED = "the label is rare and close to a commoner one, and it makes a class of its own; check its spelling"
_LONE = "no other row has the label, and it makes a class of its own; check that it is meant"


def with_usual_spellings(entries: list[Entry]) -> tuple[list[Entry], list[Problem]]:
    """Labels and sites that differ only in case or spacing take their commonest form."""
    notes = []
    for column in ("label", "site"):
        counts = Counter(" ".join(getattr(entry, column).split()) for entry in entries)
        usual = {folded(value): value for value in sorted(counts, key=lambda value: (counts[value], value))}
        for index, entry in enumerate(entries):
            if (spelling := usual[folded(getattr(entry, column))]) != getattr(entry, column):
                entries[index] = replace(entry, **{column: spelling})  # type: ignore[arg-type]
                notes.append(Problem(f"the {column} is read in its commonest spelling", entry.image, entry.row, "note"))
    return entries, notes


def stray_labels(entries: list[Entry]) -> list[Problem]:
    counts = Counter(entry.label for entry in entries if entry.label)
    if len(counts) > _MOST_CLASSES:
        return []
    has_rows = counts.total() >= _FEWEST_ROWS and any(entry.row for entry in entries)
    faults = {label: _fault(label, counts, has_rows) for label in counts}
    found = (fault._replace(name=one.image, row=one.row) for one in entries if (fault := faults.get(one.label)))
    return list(dict.fromkeys(found))


def _fault(label: str, counts: Counter[str], has_rows: bool) -> Problem | None:
    def rank(name: str) -> tuple[int, int, str]:
        return counts[name], -len(name), name

    commoner = {_bare(name): name for name in sorted(counts, key=rank) if rank(name) > rank(label)}
    if _bare(label) and _bare(label) in commoner:
        return Problem(_STRAY, detail=f"'{label}' beside '{commoner[_bare(label)]}'")
    # Grades such as 4a and 4b are close by design.
    if not re.search(r"\d", label):
        for close in get_close_matches(_bare(label), commoner, cutoff=0.8):
            usual = commoner[close]
            if counts[label] <= max(2, _RARE_SHARE * counts[usual]) < counts[usual]:
                return Problem(_MISSPELLED, severity="warning", detail=f"'{label}' beside '{usual}'")
    return Problem(_LONE, severity="warning", detail=f"'{label}'") if has_rows and counts[label] == 1 else None


def _bare(label: str) -> str:
    return folded(label).strip(_PUNCTUATION)
