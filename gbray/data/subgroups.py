"""`subgroups`: which images belong together by a column of the manifest, and which groups may leave `--out`."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator

from gbray.core.errors import InputError, suggest
from gbray.data.bands import Bands
from gbray.data.dataset import Dataset, Sample
from gbray.data.tables import folded, plain_heading, plain_number

FEWEST_PATIENTS = 10
"""In a group that is shown outside `--out`."""
BLANK = "(blank)"

_SITE = "site"
_MOST_GROUPS = 20
_MOST_UNBANDED_NUMBERS = 6
_BAND_COUNTS = (4, 3, 2)
_ID_HEADING = re.compile(r"(.* )?(u?ids?|mrn|accession|no\.?|nr|number|code|zip|postcode|phone|dob)")
_ID_CELL = re.compile(r"\d{7,}")

Groups = dict[str, list[int]]
"""By each group's name, its samples' indices."""


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given or ()


Headings = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
"""The option `subgroups`."""


def check_subgroups(dataset: Dataset, asked: Iterable[str]) -> list[str]:
    """The headings as the manifest spells them. An error holds no cell, as it may go to a shared log."""
    known = {plain_heading(heading): heading for heading in dataset.headings}
    if any(sample.site for sample in dataset.samples):
        known.setdefault(_SITE, _SITE)
    headings = []
    for name in asked:
        if plain_heading(name) not in known:
            advice = suggest(name, known.values()) if known else "Add it to a manifest that lists the images."
            raise InputError(f"subgroups: the data has no column '{name}' to make groups of. {advice}")
        headings.append(known[plain_heading(name)])
        _check_cells(headings[-1], {_cell(sample, headings[-1]) for sample in dataset.samples} - {""})
    return list(dict.fromkeys(headings))


def find_groups(dataset: Dataset, heading: str, tested: Sequence[int]) -> Groups:
    """Bands from the lowest up, then any other values, then the blanks. Only groups with a tested image are listed."""
    cells = [_cell(sample, heading) for sample in dataset.samples]
    names = _usual_spellings(cells)
    order = sorted(set(names.values()), key=_place)
    if numbers := _numbers_to_band(cells):
        bands = _choose_bands(dataset, [numbers.get(cell) for cell in cells], tested)
        names |= {cell: bands.name_of(number) for cell, number in numbers.items()}
        order = [*bands.names, *order]
    members = defaultdict(list)
    for index in tested:
        members[names[cells[index]]].append(index)
    return {name: members[name] for name in order if name in members}


def count_patients(dataset: Dataset, indices: Iterable[int]) -> int | None:
    return len({sample.patient for sample in dataset.take(indices)}) if dataset.has_patients else None


def shareable_groups(dataset: Dataset, groups: Groups) -> set[str]:
    """Those that can hide a patient. Without ids, any number of images might be one patient's."""

    def patients(*names: str) -> int:
        return count_patients(dataset, (index for name in names for index in groups[name])) or 0

    shared = sorted((name for name in groups if patients(name) >= FEWEST_PATIENTS), key=patients)
    hidden = [name for name in groups if name not in shared]
    # The totals are shared too, so the hidden groups together can be found by subtraction.
    if hidden and patients(*hidden) < FEWEST_PATIENTS:
        return set(shared[1:])
    return set(shared)


def _cell(sample: Sample, heading: str) -> str:
    return sample.columns.get(heading, sample.site if heading == _SITE else "")


def _check_cells(heading: str, cells: set[str]) -> None:
    if not cells:
        raise InputError(f"subgroups: the column '{heading}' is empty. Fill it in, or leave it out.")
    numbers = _numbers_to_band(cells)
    words = plain_heading(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading))
    if numbers and (_ID_HEADING.fullmatch(words) or all(map(_ID_CELL.fullmatch, numbers))):
        raise InputError(
            f"subgroups: the column '{heading}' seems to hold ids or dates, by its heading or its long numbers. "
            "If they are measurements, name the column after what it measures, or give them in a larger unit."
        )
    kinds = len({_meaning(cell) for cell in cells if cell not in numbers})
    if kinds > _MOST_GROUPS:
        raise InputError(
            f"subgroups: the column '{heading}' holds {kinds} different texts, as ids, dates and notes do. "
            f"Give a column with up to {_MOST_GROUPS} categories, or with plain numbers that have no unit."
        )


def _numbers_to_band(cells: Iterable[str]) -> dict[str, float]:
    """By cell. Empty if there are few, as those are grades or codes."""
    numbers = {cell: number for cell in cells if (number := plain_number(cell)) is not None}
    return numbers if len(set(numbers.values())) > _MOST_UNBANDED_NUMBERS else {}


def _usual_spellings(cells: Sequence[str]) -> dict[str, str]:
    """Cells that differ only in case, spacing or trailing zeros take their commonest form."""
    counts = Counter(cells)
    usual = {_meaning(cell): cell for cell in sorted(counts, key=lambda cell: (counts[cell], cell))}
    return {cell: usual[_meaning(cell)] or BLANK for cell in counts}


def _meaning(cell: str) -> float | str:
    number = plain_number(cell)
    return folded(cell) if number is None else number


def _place(name: str) -> tuple[bool, float, str]:
    """Grade 4a comes between 3 and 5."""
    leading = re.match(r"-?[0-9]+", name)
    return name == BLANK, float(leading[0]) if leading else math.inf, folded(name)


def _choose_bands(dataset: Dataset, numbers: Sequence[float | None], tested: Sequence[int]) -> Bands:
    """The most that leave enough tested patients in each. A patient counts once, however many images they have."""

    def by_patient(indices: Iterable[int]) -> set[tuple[str, float]]:
        return {(dataset.samples[at].patient, number) for at in indices if (number := numbers[at]) is not None}

    everyone = [number for _, number in by_patient(range(len(numbers)))]
    for count in _BAND_COUNTS:
        bands = Bands.of(everyone, count)
        members = {(patient, bands.name_of(number)) for patient, number in by_patient(tested)}
        sizes = Counter(name for _, name in members)
        if all(sizes[name] >= FEWEST_PATIENTS for name in bands.names):
            break
    return bands
