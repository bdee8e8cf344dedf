"""Readings as CSV, and back."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from pydantic import Json

from gbray.core.errors import InputError
from gbray.core.options import Options, parse
from gbray.data import tables
from gbray.data.files import read_source
from gbray.data.limits import MAX_TABLE_BYTES
from gbray.review.reading import Frame, Marks, Reader, Reading, Sha256

COLUMNS = tuple(Reading.model_fields)
_REQUIRED = ("image_sha256", "version", "agree", "prediction", "label")
_UNKNOWN_TIME = datetime.fromtimestamp(0, UTC)
_MOST_NAMED_ROWS, _LONGEST_FAULT = 10, 200


class _Row(Options):
    image_sha256: Sha256
    version: int
    agree: bool
    time: str = ""
    model: str = ""
    prediction: str = ""
    label: str = ""
    note: str = ""
    reader: Reader = ""
    frame: Frame | None = None
    marks: Json[Marks] | None = None


def readings_csv(readings: Iterable[Reading]) -> bytes:
    """With the byte order mark by which spreadsheets tell UTF-8."""
    return "\ufeff".encode() + tables.to_csv(COLUMNS, map(cells_of, readings))


def cells_of(reading: Reading) -> list[object]:
    cells = reading.to_dict()
    if reading.marks is not None:
        cells["marks"] = json.dumps(cells["marks"], ensure_ascii=False, separators=(",", ":"))
    # The CSV writer does not quote a lone carriage return, which would start a new row.
    return [re.sub("\r(?!\n)", "\n", cell) if isinstance(cell, str) else cell for cell in cells.values()]


def read_readings(files: Sequence[str], model: str) -> list[Reading]:
    """One model's, the oldest first, from tables that the service or the review page saved."""
    rows = list[_Row]()
    for file in files:
        content = read_source(file, MAX_TABLE_BYTES)
        try:
            own = _read_rows(content, file)
        except InputError as error:
            raise InputError(f"Cannot read the readings in {file}: {error}") from None
        # Tables that were saved at different times repeat readings.
        earlier = {row.model_dump_json() for row in rows}
        rows += [row for row in own if row.model_dump_json() not in earlier]
    if others := sorted({row.model for row in rows if tables.folded(row.model) not in ("", tables.folded(model))}):
        raise InputError(f"Some readings are of '{others[0]}', and not of '{model}'. Give the tables of one model.")
    if not rows:
        raise InputError(f"There is no reading in {', '.join(files)}.")
    readings = [
        Reading(**dict(row) | {"time": time, "model": model}) for row, time in zip(rows, _times(rows), strict=True)
    ]
    return sorted(readings, key=lambda reading: reading.time.timestamp())


def _read_rows(content: bytes, name: str) -> list[_Row]:
    # The outlines of one reading can pass the default of 128 KiB.
    csv.field_size_limit(MAX_TABLE_BYTES)
    (header, *body), header_number = _find_table(tables.read_sheets(content, name))
    positions = {column: at for column in COLUMNS if (at := tables.find_column(header, column)) is not None}
    # The tables of gbray 0.1.0 have neither marks nor frames.
    required = (*_REQUIRED, "frame") if "marks" in positions else _REQUIRED
    if missing := [column for column in required if column not in positions]:
        raise InputError(f"it has no column '{missing[0]}'. Save the readings again.")
    rows, faults = [], []
    for number, row in enumerate(body, header_number + 1):
        if not any(row) or row == header:
            continue
        cells = {column: row[at] for column, at in positions.items() if at < len(row) and row[at]}
        for column in ("frame", "marks"):
            if tables.is_missing(cells.get(column, "")):
                cells.pop(column, None)
        try:
            if any(row[len(header) :]):
                raise InputError("it has more cells than the header.")
            rows.append(parse(_Row, cells))
        except InputError as error:
            faults.append(f"\n  row {number}: {str(error).splitlines()[0][:_LONGEST_FAULT]}")
    if faults:
        raise InputError("correct or delete these rows." + "".join(faults[:_MOST_NAMED_ROWS]))
    return rows


def _find_table(sheets: list[list[list[str]]]) -> tuple[list[list[str]], int]:
    """The rows from the header on, and the header's number."""
    for rows in sheets:
        for index, row in enumerate(rows[: tables.MOST_TITLE_ROWS]):
            if tables.find_column(row, "image_sha256") is not None:
                return rows[index:], index + 1
    raise InputError("it has no column 'image_sha256'. Give the CSV that the review page or the service saves.")


def _times(rows: Sequence[_Row]) -> list[datetime]:
    """A spreadsheet may have put them in a form that is ambiguous. Then no reading counts as later than another."""
    try:
        return [datetime.fromisoformat(row.time) for row in rows]
    except ValueError:
        return [_UNKNOWN_TIME] * len(rows)
