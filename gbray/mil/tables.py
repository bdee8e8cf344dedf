"""Bags from a table of feature vectors, as CSV, xlsx or a MATLAB file."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.sparse import issparse

from gbray.core.errors import InputError
from gbray.core.hashing import hash_bytes
from gbray.data import tables
from gbray.data.dataset import Dataset, Problem, Sample
from gbray.data.formats.folders import has_image_name
from gbray.data.formats.matlab import read_mat
from gbray.data.source import NONE, Columns, Source, side_named
from gbray.data.tables import is_missing
from gbray.mil.columns import find_roles, is_id_column, may_name_patients, names_label_and_bag

TEXT_SUFFIXES = (*tables.SUFFIXES, ".txt")
MAT_VARIABLES = ("bag_ids", "labels", "features")

_Rows = list[tuple[int, list[str]]]
"""Each with its line number."""


@dataclass(frozen=True)
class BagTable:
    """Bags of shape (instances, features), float32, in order of first appearance. All else is text, one a bag."""

    ids: list[str]
    labels: list[str]
    bags: list[np.ndarray]
    patients: list[str]
    """Blank, like the splits and the sites, where the table names none."""
    splits: list[str]
    sites: list[str]
    ignored: list[str]
    """The headings of the columns that hold ids, and are therefore no features."""


def holds_images(data: bytes, suffix: str, image_column: str) -> bool:
    """Whether the file is a manifest, or OASBUD, rather than a table of bags."""
    if suffix == ".mat":
        return "data" in read_mat(data, ["data"])
    for rows in _sheets(data, suffix):
        top = [cells for _, cells in rows[: tables.MOST_TITLE_ROWS]]
        headings = {tables.plain_heading(cell) for cells in top for cell in cells}
        if tables.plain_heading(image_column) in headings or any(has_image_name(one) for cells in top for one in cells):
            return True
        if any(names_label_and_bag(cells, Columns()) for cells in top):
            return False
    return False


def read_bag_table(data: bytes, suffix: str, columns: Columns | None = None) -> BagTable:
    """Read a table with one row an instance.

    CSV and xlsx: label, bag id, then the features. A header row is optional. It may put the first two elsewhere by
    naming them `label` and `bag`, and add `patient`, `split` and `site`; `columns` gives other names for them.
    MAT: the variables `bag_ids`, `labels` and `features`, dense or sparse.
    """
    columns, ignored = columns or Columns(), list[str]()
    if suffix.lower() == ".mat":
        _refuse_named_columns(columns, "A MAT file")
        ids, labels, features = _read_mat(data)
        texts = {"bag": ids, "label": labels}
    elif suffix.lower() in TEXT_SUFFIXES:
        texts, features, ignored = _read_cells(_first_sheet(data, suffix), columns)
    else:
        raise InputError(f"A table of bags is a {', '.join(TEXT_SUFFIXES)} or .mat file, not '{suffix}'.")
    members: dict[str, list[int]] = {}
    for row, bag in enumerate(texts["bag"]):
        members.setdefault(bag, []).append(row)
    for rows in members.values():
        if not (np.abs(features[rows]) <= np.finfo(np.float32).max).all():
            raise InputError(f"{_bag_at(rows)} has a feature that is missing, infinite or too large.")

    def by_bag(role: str) -> list[str]:
        return [_agreed(role, texts[role], rows) if role in texts else "" for rows in members.values()]

    bags = [features[rows].astype(np.float32) for rows in members.values()]
    return BagTable(list(members), by_bag("label"), bags, by_bag("patient"), by_bag("split"), by_bag("site"), ignored)


def bag_dataset(data: bytes, suffix: str, source: Source) -> Dataset:
    """A sample for each bag. A pattern in `data.patient` finds the patient in the bag's id."""
    columns = source.columns
    if source.patient and "patient" not in columns.model_fields_set:
        columns = columns.model_copy(update={"patient": NONE})
    table = read_bag_table(data, suffix, columns)
    patients = [""] * len(table.ids) if source.patient else ["" if is_missing(one) else one for one in table.patients]
    if source.patient not in (None, NONE):
        matches = [re.search(str(source.patient), bag) for bag in table.ids]
        if not all(match and match[1] for match in matches):
            raise InputError("The pattern data.patient finds no id in some bags' ids. Change the pattern or the ids.")
        patients = [match[1] for match in matches if match]
    if any(patients) and not all(patients):
        raise InputError(
            f"{patients.count('')} of the bags have no patient, though others have. Name one, or set data.patient=none."
        )
    samples = []
    for at, bag in enumerate(table.bags):
        name, digest = table.ids[at], hash_bytes(str(bag.shape).encode() + bag.tobytes())
        patient, label, split, site = patients[at] or name, table.labels[at], table.splits[at], table.sites[at]
        samples.append(Sample(name, patient, label, digest, b"", features=bag, split=split, site=site))
    samples.sort(key=lambda one: (one.digest, one.patient, one.name))
    notes = [
        Problem(f"The column '{one}' is not used as a feature, as it holds ids.", severity="note")
        for one in table.ignored
    ]
    return Dataset(tuple(samples), any(patients), tuple(notes))


def read_bag(data: bytes) -> np.ndarray:
    """One bag, from CSV of numbers with a row for each instance. Raises ValueError or InputError for anything else."""
    return np.array([[_number(cell) for cell in cells] for _, cells in _first_sheet(data, ".csv")])


def _bag_at(rows: list[int]) -> str:
    return f"The bag that starts with instance {rows[0] + 1}"


def _agreed(role: str, cells: list[str], rows: list[int]) -> str:
    found = sorted({cells[row] for row in rows} - {""})
    if len(found) > 1 and role == "patient":
        raise InputError(f"{_bag_at(rows)} has several patients. Give each patient's bags ids of their own.")
    if len(found) > 1:
        raise InputError(f"{_bag_at(rows)} has the {role}s {', '.join(found)}. Give all its rows the bag's {role}.")
    return found[0] if found else ""


def _read_cells(rows: _Rows, columns: Columns) -> tuple[dict[str, list[str]], np.ndarray, list[str]]:
    """The cells of each role's column, the features, and the headings of the columns that are neither."""
    rows = _without_margins(rows)
    header = rows[0][1]
    if _is_header(header, columns):
        rows = [(line, cells) for line, cells in rows if cells != header]
        if not rows:
            raise InputError("The table has a header but no rows.")
        roles = find_roles(header, columns)
        others = [at for at in range(len(header)) if at not in roles.values()]
        ids = [at for at in others if is_id_column(header[at], (cells[at] for _, cells in rows))]
    else:
        _refuse_named_columns(columns, "A table without a header row")
        roles, others, ids = {"label": 0, "bag": 1}, list(range(2, len(header))), []
    texts = {role: [_text(role, cells[at], line) for line, cells in rows] for role, at in roles.items()}
    if "patient" not in roles and columns.patient.lower() != NONE:
        for at in (at for at in others if at in ids or not _is_number(rows[0][1][at])):
            _refuse_possible_patients(header[at], [cells[at] for _, cells in rows], texts["bag"])
    return texts, _features(rows, [at for at in others if at not in ids]), [header[at] for at in ids]


def _without_margins(rows: _Rows) -> _Rows:
    """Without the titles above the table and its empty columns. The commonest width is the table's."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    width = max(widths, key=widths.__getitem__, default=0)
    if width < 3:
        raise InputError("The table needs rows of at least three columns: label, bag id, then the features.")
    while len(rows) > 1 and sum(map(bool, rows[0][1])) == 1:
        rows = rows[1:]
    for line, cells in rows:
        if len(cells) != width:
            raise InputError(f"Line {line} has {len(cells)} columns, but most lines have {width}.")
    filled = [at for at in range(width) if any(cells[at] for _, cells in rows)]
    return [(line, cells[filled[0] : filled[-1] + 1]) for line, cells in rows]


def _is_header(cells: list[str], columns: Columns) -> bool:
    """Features may be headed by numbers, if the label and the bag are named."""
    features = [cell for cell in cells[2:] if cell]
    return names_label_and_bag(cells, columns) or (bool(features) and not any(map(_is_number, features)))


def _refuse_named_columns(columns: Columns, what: str) -> None:
    for role in sorted(columns.model_fields_set):
        if getattr(columns, role).lower() != NONE:
            raise InputError(f"data.columns.{role}: {what} has no named columns. Give a CSV file with a header row.")


def _refuse_possible_patients(heading: str, cells: list[str], bags: list[str]) -> None:
    """Ids that are constant within each bag and join several bags may be patients, who must not be split."""
    is_constant_in_bags = len(set(zip(bags, cells, strict=True))) == len(set(bags))
    if is_constant_in_bags and 1 < len(set(cells)) < len(set(bags)) and may_name_patients(heading):
        raise InputError(
            f"The column '{heading}' holds ids that several bags share. If they are patients, set "
            f"data.columns.patient='{heading}'. If the table names no patients, set data.columns.patient=none."
        )


def _text(role: str, cell: str, line: int) -> str:
    if not cell and role in ("label", "bag"):
        raise InputError(f"Line {line} has no {'bag id' if role == 'bag' else role}.")
    try:
        return side_named(cell) if role == "split" else cell
    except InputError as error:
        raise InputError(f"Line {line}: {error}.") from None


def _features(rows: _Rows, positions: list[int]) -> np.ndarray:
    if not positions:
        raise InputError("The table has no column of features, only labels and ids.")
    _check_decimal_marks(rows, positions)
    features = np.empty((len(rows), len(positions)))
    for row, (line, cells) in enumerate(rows):
        try:
            features[row] = [_number(cells[at]) for at in positions]
        except ValueError:
            at = next(at for at in positions if not _is_number(cells[at]))
            raise InputError(
                f"Line {line}, column {at + 1}: expected a number. Correct it, or delete the column."
            ) from None
    return features


def _check_decimal_marks(rows: _Rows, positions: list[int]) -> None:
    """A comma is the decimal mark only if no number has a point, and some comma cannot mark thousands."""
    commas = [(line, cells[at]) for line, cells in rows for at in positions if "," in cells[at]]
    if not commas:
        return
    has_points = any("." in cells[at] for _, cells in rows for at in positions)
    if has_points or all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for _, cell in commas):
        raise InputError(
            f"Line {commas[0][0]}: a comma in a number may mark thousands or decimals here. "
            "Write all numbers with one decimal mark and nothing between thousands, such as 1234.5."
        )


def _sheets(data: bytes, suffix: str) -> list[_Rows]:
    """Those that have rows of several cells, or else all that are not blank. Blank rows are left out."""
    sheets = [[row for row in enumerate(rows, 1) if any(row[1])] for rows in tables.read_sheets(data, suffix)]
    # A workbook leaves out the blank cells that end a row.
    for rows in sheets if suffix.lower() == ".xlsx" else ():
        width = max((len(cells) for _, cells in rows), default=0)
        for _, cells in rows:
            cells += [""] * (width - len(cells))
    return [rows for rows in sheets if rows and len(rows[-1][1]) > 1] or [rows for rows in sheets if rows]


def _first_sheet(data: bytes, suffix: str) -> _Rows:
    sheets = _sheets(data, suffix)
    if not sheets:
        raise InputError("The table is empty.")
    return sheets[0]


def _number(cell: str) -> float:
    return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def _is_number(cell: str) -> bool:
    try:
        _number(cell)
    except ValueError:
        return False
    return True


def _read_mat(data: bytes) -> tuple[list[str], list[str], np.ndarray]:
    contents = read_mat(data, MAT_VARIABLES)
    arrays = []
    for name in MAT_VARIABLES:
        if name not in contents:
            raise InputError(f"The MAT file has no variable '{name}'; it needs {', '.join(MAT_VARIABLES)}.")
        array = contents[name].toarray() if issparse(contents[name]) else contents[name]
        if array.dtype.kind not in "biuf" or array.size == 0 or array.ndim != 2 or not np.isfinite(array).all():
            raise InputError(f"The MAT variable '{name}' must be a matrix of finite numbers.")
        arrays.append(array)
    ids, labels, features = arrays
    if not ids.size == labels.size == len(features):
        raise InputError(
            f"The MAT file has {ids.size} bag ids, {labels.size} labels and {len(features)} rows of features; "
            "each instance needs one of each."
        )
    return _as_text(ids), _as_text(labels), features


def _as_text(numbers: np.ndarray) -> list[str]:
    return [str(number).removesuffix(".0") for number in numbers.ravel().tolist()]
