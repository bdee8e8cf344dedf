"""nnU-Net's raw layout for 2D pictures: `imagesTr`, `labelsTr` and a `dataset.json` that names the masks' values."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gbray.core.errors import InputError
from gbray.data.dataset import Problem
from gbray.data.files import read_text
from gbray.data.formats.annotations.shapes import MALFORMED
from gbray.data.formats.annotations.sidecars import without_lone_side
from gbray.data.formats.folders import read_folders
from gbray.data.pixels.label_maps import VOLUME_SUFFIXES
from gbray.data.pixels.masks import BACKGROUND
from gbray.data.source import Listing, Source

DESCRIPTION = "dataset.json"

_SECOND_CHANNEL = re.compile(r"^images(Tr|Ts)/.*_0001\.\w+$")
_UNLABELLED = "the test image has no mask in labelsTs, and is skipped"
_IGNORED = "nnU-Net's label 'ignore' is read as background, so what lies under it counts as no lesion."


def is_nnunet(names: Sequence[str]) -> bool:
    return DESCRIPTION in names and any(name.startswith("imagesTr/") for name in names)


def read_nnunet(names: Sequence[str], root: str, source: Source) -> Listing:
    if any(name.startswith("imagesTr/") and name.lower().endswith((*VOLUME_SUFFIXES, ".mha")) for name in names):
        raise InputError(f"{root} is an nnU-Net data set of volumes, and gbray reads 2D. Export each slice as PNG.")
    if any(map(_SECOND_CHANNEL.search, names)):
        raise InputError(
            f"{root} is an nnU-Net data set with several channels, and gbray reads one. Keep the _0000 files."
        )
    has_test = any(name.startswith("labelsTs/") for name in names)
    folders = ("imagesTr/", "labelsTr/", "imagesTs/", "labelsTs/") if has_test else ("imagesTr/", "labelsTr/")
    unlabelled = [] if has_test else [name for name in names if name.startswith("imagesTs/")]
    problems = [Problem(_UNLABELLED, name, severity="note") for name in unlabelled]
    classes = {} if source.mask_classes or source.mask_values else _classes(f"{root}/{DESCRIPTION}")
    if "ignore" in classes.values():
        classes = {value: BACKGROUND if name == "ignore" else name for value, name in classes.items()}
        problems.append(Problem(_IGNORED, severity="warning"))
    listing = read_folders([name for name in names if name.startswith(folders)], root, source)
    listing = replace(listing, entries=without_lone_side(listing.entries), problems=listing.problems + problems)
    return replace(listing, names_regions=True, mask_classes=classes)


def _classes(uri: str) -> dict[str, str]:
    try:
        labels: dict[str, Any] = json.loads(read_text(uri))["labels"]
        if any(isinstance(value, list) for value in labels.values()):
            raise InputError(f"{uri} has overlapping regions. Give each value one class with data.mask_classes.")
        # Version 1 gives each number's name, and version 2 each name's number.
        pairs = labels.items() if all(map(str.isdigit, labels)) else ((value, name) for name, value in labels.items())
        return {str(int(value)): str(name) for value, name in pairs if 0 < int(value) < 2**16}
    except InputError:
        raise
    except MALFORMED:
        raise InputError(f"{uri} is not nnU-Net's dataset.json, whose 'labels' give each class's value.") from None
