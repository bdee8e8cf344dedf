"""A manifest's other columns, such as age or scanner. They go beside the predictions, and decide no result."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain, count

from gbray.data.dataset import Dataset, Sample
from gbray.data.source import Entry
from gbray.data.tables import plain_heading


def find_other_columns(header: Sequence[str], own: Collection[int]) -> dict[str, int]:
    """Their positions, by headings that differ. `own` are gbray's positions. A column needs a heading."""
    others: dict[str, int] = {}
    for position, heading in enumerate(header):
        if heading and position not in own:
            others[_unused(heading, others)] = position
    return others


def joined_cells(entries: Sequence[Entry]) -> dict[str, str]:
    """Of one image's rows, which may each describe another lesion."""
    values: dict[str, set[str]] = {}
    for entry in entries:
        for heading, cell in entry.columns:
            # The CSV writer does not quote a lone carriage return, which would start a new row.
            values.setdefault(heading, set()).add("\n".join(cell.splitlines()))
    return {heading: " | ".join(sorted(own - {""})) for heading, own in values.items()}


def other_headings(dataset: Dataset, header: Sequence[str]) -> list[str]:
    return distinct_headings(dataset.headings, header)


def distinct_headings(others: Sequence[str], header: Sequence[str]) -> list[str]:
    """To follow `header` in a table. None of them can be taken for one of the header's."""
    own = set(map(plain_heading, header))
    headings: list[str] = []
    for heading in others:
        marked = f"{heading} (manifest)" if plain_heading(heading) in own else heading
        headings.append(_unused(marked, [*header, *headings]))
    return headings


def other_cells(dataset: Dataset, sample: Sample) -> list[str]:
    return [sample.columns.get(heading, "") for heading in dataset.headings]


def _unused(heading: str, taken: Iterable[str]) -> str:
    plain = set(map(plain_heading, taken))
    candidates = chain([heading], (f"{heading} ({number})" for number in count(2)))
    return next(one for one in candidates if plain_heading(one) not in plain)
