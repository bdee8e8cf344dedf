"""Cells of CSV and xlsx files as text, and CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Sequence

from gbray.data.limits import MAX_TABLE_BYTES, check_bytes
from gbray.errors import InputError

SUFFIXES = (".csv", ".tsv", ".xlsx")
MOST_TITLE_ROWS = 20
_MOST_ROWS = 2**20
_MOST_CELLS = 2**25
_PLAIN_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")


def readings(content: bytes, name: str) -> Iterator[list[list[str]]]:
    """The file's rows in each way that it can be read: by sheet for a workbook, by delimiter for text.

    A caller stops at the one that suits it. After the last, a fault that one of the ways met is raised.
    """
    if name.lower().endswith(".xlsx"):
        yield from _sheets(content)
        return
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("The table is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.") from None
    faults = []
    # The comma comes last, as it is the decimal mark in tables that use another delimiter.
    for delimiter in "\t;|,":
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
        read: list[list[str]] = []
        try:
            read.extend([cell.strip() for cell in row] for row in rows)
        except csv.Error:
            faults.append(len(read) + 1)
        else:
            yield read
    if faults:
        raise InputError(f"The table is not valid CSV from row {max(faults)} on. Look there for an unclosed quote.")


def folded(text: str) -> str:
    """The same for texts that differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in (header, *rows):
        writer.writerow(f"'{cell}" if _is_formula(cell) else cell for cell in row)
    return text.getvalue().encode(errors="replace")  # A file's name need not be UTF-8.


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) and not _PLAIN_NUMBER.fullmatch(cell)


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
    return "" if value is None else str(value).strip()
