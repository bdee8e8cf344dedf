"""Cells of CSV and xlsx files as text, and CSV that is safe to open in a spreadsheet."""

import csv
import io
import math
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from gbray.core.errors import InputError, suggest
from gbray.data.limits import MAX_TABLE_BYTES, check_bytes

SUFFIXES = (".csv", ".tsv", ".xlsx")
MOST_TITLE_ROWS = 20
_DELIMITERS = "\t;|,"
"""Of equals the first wins, so the comma comes last: it is the decimal mark in tables that use another."""
_LINES_THAT_TELL_THE_DELIMITER = 1000
_MOST_ROWS = 2**20
_MOST_CELLS = 2**25
_MISSING = re.compile(r"[-?.\u2013\u2014]*|#?n/?a|n\.a\.|<na>|nan|null|none|unknown|missing")
_PLAIN_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")


def read_sheets(content: bytes, name: str) -> list[list[list[str]]]:
    """The rows of each sheet of a workbook. A text file is one sheet."""
    if name.lower().endswith(".xlsx"):
        return list(_sheets(content))
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("The table is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.") from None
    delimiter = max(_DELIMITERS, key=lambda one: _lines_split_alike(text, one))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    try:
        rows.extend([_unescaped(cell).strip() for cell in row] for row in reader)
    except csv.Error:
        fault = f"The table is not valid CSV from row {len(rows) + 1} on. Look there for an unclosed quote."
        raise InputError(fault) from None
    return [rows]


def plain_heading(heading: str) -> str:
    """The same for `Patient_ID` and `patient id`."""
    return folded(re.sub(r"[_-]", " ", heading))


def find_column(header: Sequence[str], heading: str) -> int | None:
    found = [at for at, cell in enumerate(header) if plain_heading(cell) == plain_heading(heading)]
    if len(found) > 1:
        raise InputError(f"The table has several columns called '{heading}'. Keep one.")
    return found[0] if found else None


def require_column(header: Sequence[str], heading: str, column: str) -> int:
    """`column` is the key of `data.columns` that gives the heading."""
    position = find_column(header, heading)
    if position is None:
        hint = suggest(heading, filter(None, header))
        raise InputError(f"The table has no column '{heading}'. {hint} Name it with data.columns.{column}=...")
    return position


def folded(text: str) -> str:
    """The same for texts that differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_missing(cell: str) -> bool:
    """Whether it is blank, or what R, pandas, a spreadsheet or a typist puts for no value."""
    return bool(_MISSING.fullmatch(folded(cell)))


def plain_number(cell: str) -> float | None:
    """A comma is a decimal mark, unless it might mark thousands. Then, as with any text, there is no number."""
    if not _PLAIN_NUMBER.fullmatch(cell) or re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell):
        return None
    number = float(cell.replace(",", "."))
    return number if math.isfinite(number) else None


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in (header, *rows):
        writer.writerow(f"'{cell}" if _is_formula(cell) else cell for cell in row)
    return text.getvalue().encode(errors="replace")  # A file's name need not be UTF-8.


def _lines_split_alike(text: str, delimiter: str) -> int:
    """How many lines are in rows of the commonest width. A quoted cell may span lines, so rows are not counted."""
    lines = islice(io.StringIO(text, newline=""), _LINES_THAT_TELL_THE_DELIMITER)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    by_width, start = Counter[int](), 0
    with suppress(csv.Error):
        for row in reader:
            if len(row) > 1:
                by_width[len(row)] += reader.line_num - start
            start = reader.line_num
    return max(by_width.values(), default=0)


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) and not _PLAIN_NUMBER.fullmatch(cell)


def _unescaped(cell: str) -> str:
    """Without the apostrophe that `to_csv` puts before it."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell


def _sheets(content: bytes) -> Iterator[list[list[str]]]:
    import openpyxl

    try:
        check_bytes(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()), MAX_TABLE_BYTES)
        for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()
            rows, cells = list[list[str]](), 0
            # A small file can name far-off cells, and openpyxl then makes all those before them.
            for row in sheet.iter_rows(values_only=True):
                rows.append([_as_text(value) for value in row])
                cells += len(row)
                if len(rows) > _MOST_ROWS or cells > _MOST_CELLS:
                    raise InputError("it spans too many cells; delete the empty rows and columns")
            yield rows
    except InputError as error:
        raise InputError(f"The workbook cannot be read: {error}.") from None
    except Exception:  # openpyxl raises many kinds of error on a damaged file.
        raise InputError("The table is not a whole xlsx workbook. Save it again.") from None


def _as_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else _unescaped(str(value)).strip()
