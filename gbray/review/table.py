"""Readings as CSV."""

import json
import re
from collections.abc import Iterable

from gbray.data.tables import to_csv
from gbray.review.reading import Reading

COLUMNS = tuple(Reading.model_fields)


def readings_csv(readings: Iterable[Reading]) -> bytes:
    """With the byte order mark by which spreadsheets tell UTF-8."""
    return "\ufeff".encode() + to_csv(COLUMNS, map(cells_of, readings))


def cells_of(reading: Reading) -> list[object]:
    cells = reading.to_dict()
    if reading.marks is not None:
        cells["marks"] = json.dumps(cells["marks"], ensure_ascii=False, separators=(",", ":"))
    # The CSV writer does not quote a lone carriage return, which would start a new row.
    return [re.sub("\r(?!\n)", "\n", cell) if isinstance(cell, str) else cell for cell in cells.values()]
