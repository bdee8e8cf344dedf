"""OASBUD.mat (Piotrzkowska-Wroblewska et al., Med Phys 44:6105, 2017): raw echoes, made into B-mode pictures."""

from typing import Any

import numpy as np

from gbray.core.errors import InputError
from gbray.data.dataset import Problem
from gbray.data.files import read_source
from gbray.data.formats.matlab import read_mat
from gbray.data.limits import check_pixels
from gbray.data.pixels.images import encode_png, resize
from gbray.data.source import Entry, Listing

_FIELDS = ("id", "rf1", "rf2", "roi1", "roi2", "class")
_CLASSES = {0: "benign", 1: "malignant"}
_SAMPLE_MM = 1540e3 / 40e6 / 2
_WIDTH_MM = 38
_BLACK_DB, _WHITE_DB = 40, 80
_REMARKS = (
    Problem(
        "OASBUD's lesions come from fewer women than it has records, and it does not say whose each is. A record "
        "stands for a patient, so one woman's lesions may fall on several sides of the split.",
        severity="warning",
    ),
    Problem(f"The echoes are shown as B-mode from {_BLACK_DB} to {_WHITE_DB} dB, in square pixels.", severity="note"),
)


def read_oasbud(uri: str) -> Listing:
    records = read_mat(read_source(uri), ["data"]).get("data")
    if not isinstance(records, np.ndarray) or not set(_FIELDS) <= set(records.dtype.names or ()):
        raise InputError(
            f"{uri} is not laid out as OASBUD is, with a struct 'data' of the fields {', '.join(_FIELDS)}. "
            "For a table of bags, set task=mil."
        )
    entries, problems, made = [], list(_REMARKS), dict[str, bytes]()
    for number, record in enumerate(records.ravel(), 1):
        for scan in "12":
            name = f"record {number} scan {scan}"
            try:
                label, patient = _CLASSES.get(_scalar(record["class"])), _scalar(record["id"])
                if label is None:
                    raise InputError("the record's class is neither 0 (benign) nor 1 (malignant); correct it")
                pixels, region = _picture(record[f"rf{scan}"], record[f"roi{scan}"])
            except InputError as error:
                problems.append(Problem(str(error), name))
                continue
            made |= {name: encode_png(pixels), f"{name} mask": encode_png(region)}
            entries.append(Entry(name, label, "" if patient is None else str(patient), masks=(f"{name} mask",)))
    return Listing(uri, entries, problems, made)


def _scalar(value: np.ndarray) -> Any:
    return value.item() if value.size == 1 and value.dtype.kind in "biufU" else None


def _picture(echoes: np.ndarray, outline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.signal import hilbert

    is_numbers = all(isinstance(one, np.ndarray) and one.dtype.kind in "biuf" for one in (echoes, outline))
    if not (is_numbers and echoes.ndim == 2 and echoes.size and echoes.shape == outline.shape):
        raise InputError("the scan's rf and roi are not matrices of one size; export the record again")
    depth, lines = echoes.shape
    height = max(1, round(depth * _SAMPLE_MM / (_WIDTH_MM / lines)))
    check_pixels(lines, max(depth, height))
    # A fixed range, as the first rows hold huge values that would spoil scaling by the maximum.
    decibels = 20 * np.log10(np.fmax(np.abs(hilbert(echoes.astype(np.float32), axis=0)), 1))
    shown = ((decibels - _BLACK_DB) * (255 / (_WHITE_DB - _BLACK_DB))).clip(0, 255)
    region = resize((outline > 0).astype(np.float32), lines, height) >= 0.5
    return np.rint(resize(shown, lines, height)).astype(np.uint8), region
