"""A manifest's rows as entries."""

import math
import re
from dataclasses import replace
from itertools import chain

from gbray.core.errors import InputError
from gbray.data import tables
from gbray.data.columns import find_other_columns
from gbray.data.dataset import Box, Problem
from gbray.data.formats.folders import has_image_name
from gbray.data.pixels.viewport import is_spacing
from gbray.data.source import NONE, Columns, Entry, Source, side_named

CORNERS = ("x0", "y0", "x1", "y1")
_MAY_BE_MISSING = ("patient", "mask", "mask_class", "split", "frame", "spacing", *CORNERS)
_MILLIMETRES = {"mm": 1, "cm": 10, "um": 0.001}
_NO_SPACING = "the spacing is not one positive number, so it is ignored; give a pixel's width, such as 0.08"


def read_manifest(
    content: bytes, name: str, source: Source, needs_labels: bool = True
) -> tuple[list[Entry], list[Problem]]:
    rows, header_index = _find_header(content, name, source.columns, needs_labels)
    header = rows[header_index]
    positions = _locate(header, source.columns, needs_labels)
    others = find_other_columns(header, [position for column, position in positions.items() if column != "bag"])
    entries, problems = [], []
    for number, row in enumerate(rows[header_index + 1 :], header_index + 2):
        if not any(row) or row == header:
            continue
        cells = _cells(row, positions)
        # A label or a site may well be called NA.
        cells |= {column: "" for column in _MAY_BE_MISSING if tables.is_missing(cells.get(column, ""))}
        if not (needs_labels or cells.get("label")):
            cells.pop("label", None)
        try:
            if any(row[len(header) :]) and not name.lower().endswith(".xlsx"):
                raise InputError("the row has more cells than the header; quote cells that hold the delimiter")
            spacing = _spacing(cells.get("spacing", ""), source.spacing_unit)
            entries.append(replace(_entry(cells, number), spacing=spacing, columns=tuple(_cells(row, others).items())))
            if cells.get("spacing") and not spacing:
                problems.append(Problem(_NO_SPACING, cells["image"], number, "warning"))
        except InputError as error:
            problems.append(Problem(str(error), cells["image"], number))
    return entries, problems


def _find_header(content: bytes, name: str, columns: Columns, needs_labels: bool) -> tuple[list[list[str]], int]:
    image, label, mask = map(tables.plain_heading, (columns.image, columns.label, columns.mask))
    partial, widest, whole = None, list[str](), []
    for rows in tables.read_sheets(content, name):
        for index, row in enumerate(rows[: tables.MOST_TITLE_ROWS]):
            found = {image, label, mask} & {tables.plain_heading(cell) for cell in row}
            if image in found and (len(found) > 1 or not needs_labels):
                whole.append((rows, index))
                break
            if found and len(row) > 1:
                partial = partial or (rows, index)
            widest = max(widest, [cell for cell in row if cell], key=len)
    filled = [(rows, index) for rows, index in whole if any(map(any, rows[index + 1 :]))]
    if not needs_labels:
        # A sheet that explains the columns has the one heading too, but names no file.
        naming = [(rows, index) for rows, index in filled if any(map(has_image_name, chain(*rows[index + 1 :])))]
        filled = naming or filled
    if len(filled) > 1:
        raise InputError(f"{len(filled)} sheets of the workbook list images. Put all the rows to use on one sheet.")
    if best := next(filter(None, [*filled, *whole, partial]), None):
        return best
    # A row with a path, a file name or an id in it is data, which stays out of messages.
    is_header = widest and not any(re.search(r"\.\w{3,4}$|[/\\]\S*[/\\]|\d{3}", cell) for cell in widest)
    wanted = f"columns '{columns.image}' and '{columns.label}'" if needs_labels else f"column '{columns.image}'"
    raise InputError(
        f"The manifest has no header row with the {wanted}. Add one, or name yours: data.columns.image=..."
        + (" data.columns.label=..." if needs_labels else "")
        + (f"\nIts columns are: {', '.join(widest)}." if is_header else "")
    )


def _locate(header: list[str], columns: Columns, needs_labels: bool) -> dict[str, int]:
    positions = {}
    # Masks can stand alone, as for a segmenter.
    has_masks = columns.mask.lower() != NONE and tables.find_column(header, columns.mask) is not None
    for column, heading in columns.model_dump().items():
        is_required = column == "image" or (column == "label" and needs_labels and not has_masks)
        if heading.lower() == NONE and not is_required:
            continue
        if is_required or column in columns.model_fields_set:
            positions[column] = tables.require_column(header, heading, column)
        elif (position := tables.find_column(header, heading)) is not None:
            positions[column] = position
    missing = [corner for corner in CORNERS if corner not in positions]
    if 0 < len(missing) < len(CORNERS):
        raise InputError(f"The manifest has some box columns, but lacks {', '.join(missing)}.")
    return positions


def _cells(row: list[str], positions: dict[str, int]) -> dict[str, str]:
    return {column: row[position] if position < len(row) else "" for column, position in positions.items()}


def _entry(cells: dict[str, str], row: int) -> Entry:
    for column in ("image", "label"):
        if column in cells and not cells[column]:
            raise InputError(f"the {column} cell is empty; fill it in, or delete the row")
    mask = cells.get("mask", "").replace("\\", "/")
    frame = re.fullmatch(r"0*([1-9][0-9]{0,8})([.,]0*)?", cells.get("frame", ""))
    if cells.get("frame") and not frame:
        raise InputError("the frame is not a number from 1 up; correct it, or set data.columns.frame=none")
    return Entry(
        image=cells["image"].replace("\\", "/"),
        label=cells.get("mask_class") or cells.get("label", ""),
        patient=cells.get("patient", ""),
        masks=(mask,) if mask else (),
        box=_box([cells.get(corner, "") for corner in CORNERS]),
        frame=int(frame[1]) if frame else None,
        split=side_named(cells.get("split", "")),
        site=cells.get("site", ""),
        row=row,
        names_region=bool(cells.get("mask_class")),
    )


def _spacing(cell: str, unit: str) -> float | None:
    try:
        spacing = float(cell.replace(",", ".")) * _MILLIMETRES[unit]
    except ValueError:
        return None
    return spacing if is_spacing(spacing) else None


def _box(cells: list[str]) -> Box | None:
    if not any(cells):
        return None
    if any(re.fullmatch(r"[1-9]\d?,\d{3}", cell) for cell in cells):
        raise InputError("a comma in a box corner may mark thousands or decimals; write 1234 or 1.234")
    try:
        x0, y0, x1, y1 = (float(cell.replace(",", ".")) for cell in cells)
    except ValueError:
        raise InputError("a box needs four numbers: x0, y0, x1, y1") from None
    if not (math.isfinite(x0 + y0 + x1 + y1) and x0 < x1 and y0 < y1):
        raise InputError("the box is empty; x0, y0 is its top left corner and x1, y1 its bottom right")
    if max(x1, y1) <= 1:
        raise InputError("the box is given in fractions of the image; give it in pixels")
    return x0, y0, x1, y1
