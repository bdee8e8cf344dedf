"""Bags from a table of feature vectors, as CSV, xlsx or a MATLAB file."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.sparse import issparse

from gbray.data import tables
from gbray.data.folders import has_image_name
from gbray.data.matlab import read_mat
from gbray.errors import InputError

TEXT_SUFFIXES = (*tables.SUFFIXES, ".txt")
MAT_VARIABLES = ("bag_ids", "labels", "features")
LABEL_HEADERS = {"label", "labels", "class", "y"}
BAG_HEADERS = {"bag", "bag_id", "bag_ids", "bag id", "id"}


@dataclass(frozen=True)
class BagTable:
    """Bags of shape (instances, features), float32, in order of first appearance. Ids and labels are text."""

    ids: list[str]
    labels: list[str]
    bags: list[np.ndarray]


def holds_images(data: bytes, suffix: str, image_column: str) -> bool:
    """Whether the file is a manifest, or OASBUD, rather than a table of bags."""
    if suffix == ".mat":
        return "data" in read_mat(data, ["data"])
    top = [tables.folded(cell) for _, cells in _rows(data, suffix)[: tables.MOST_TITLE_ROWS] for cell in cells]
    return any(cell == tables.folded(image_column) or has_image_name(cell) for cell in top)


def read_bag_table(data: bytes, suffix: str) -> BagTable:
    """Read a table with one row an instance.

    CSV and xlsx: label, bag id, then the features; a header row is optional, and may put the first two elsewhere by
    naming them `label` and `bag`. MAT: the variables `bag_ids`, `labels` and `features`, dense or sparse.
    """
    if suffix.lower() == ".mat":
        ids, labels, features = _read_mat(data)
    elif suffix.lower() in TEXT_SUFFIXES:
        ids, labels, features = _read_cells(_rows(data, suffix))
    else:
        raise InputError(f"A table of bags is a {', '.join(TEXT_SUFFIXES)} or .mat file, not '{suffix}'.")
    members: dict[str, list[int]] = {}
    for row, bag in enumerate(ids):
        members.setdefault(bag, []).append(row)
    for rows in members.values():
        where = f"The bag that starts with instance {rows[0] + 1}"
        found = sorted({labels[row] for row in rows})
        if len(found) > 1:
            raise InputError(f"{where} has the labels {', '.join(found)}. Give all its rows the bag's label.")
        if not (np.abs(features[rows]) <= np.finfo(np.float32).max).all():
            raise InputError(f"{where} has a feature that is missing, infinite or too large.")
    return BagTable(
        list(members),
        [labels[rows[0]] for rows in members.values()],
        [features[rows].astype(np.float32) for rows in members.values()],
    )


def _read_cells(rows: list[tuple[int, list[str]]]) -> tuple[list[str], list[str], np.ndarray]:
    # The commonest width is the table's; a lone cell above it is a title.
    width = Counter(len(cells) for _, cells in rows if len(cells) > 1).most_common(1)
    if not width or width[0][0] < 3:
        raise InputError("The table needs rows of at least three columns: label, bag id, then the features.")
    while sum(map(bool, rows[0][1])) == 1 and len(rows) > 1:
        rows.pop(0)
    for line, cells in rows:
        if len(cells) != width[0][0]:
            raise InputError(f"Line {line} has {len(cells)} columns, but most lines have {width[0][0]}.")
    names = [cell.lower() for cell in rows[0][1]]
    label_at, bag_at = (
        next((at for at, name in enumerate(names) if name in known), None) for known in (LABEL_HEADERS, BAG_HEADERS)
    )
    if label_at is not None and bag_at is not None:
        rows.pop(0)
    else:
        label_at, bag_at = 0, 1
        if all(name and not _is_number(name) for name in names[2:]):
            rows.pop(0)
    if not rows:
        raise InputError("The table has a header but no rows.")
    columns = [at for at in range(len(names)) if at not in (label_at, bag_at)]
    features = np.empty((len(rows), len(columns)))
    for row, (line, cells) in enumerate(rows):
        if not cells[label_at] or not cells[bag_at]:
            raise InputError(f"Line {line} has no {'bag id' if cells[label_at] else 'label'}.")
        try:
            features[row] = [_number(cells[at]) for at in columns]
        except ValueError:
            at = next(at for at in columns if not _is_number(cells[at]))
            raise InputError(f"Line {line}, column {at + 1}: expected a number.") from None
    return [cells[bag_at] for _, cells in rows], [cells[label_at] for _, cells in rows], features


def _rows(data: bytes, suffix: str) -> list[tuple[int, list[str]]]:
    """The rows that are not blank, with their numbers, by the first delimiter or sheet that gives columns."""
    rows = []
    for reading in tables.readings(data, suffix):
        rows = [(line, cells) for line, cells in enumerate(reading, 1) if any(cells)]
        if rows and len(rows[-1][1]) > 1:
            break
    if not rows:
        raise InputError("The table is empty.")
    return rows


def _number(cell: str) -> float:
    return float(cell.replace(",", "."))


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
