"""Folders with one annotation file for each image, beside it or in a parallel folder."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from gbray.core.errors import InputError
from gbray.data.dataset import Problem
from gbray.data.files import read_text
from gbray.data.formats.folders import SKIPPED, has_image_name, read_folders, split_suffix
from gbray.data.formats.folders.names import is_structural, side_in
from gbray.data.source import NO_LESION, Entry, Listing, Source
from gbray.data.tables import folded

Parser = Callable[[str, Entry], list[Entry | Problem]]
"""From an annotation file's text and its image, to the image's marks and any remarks."""

NO_ANNOTATION = "the image has no {} file; add one, or set data.unannotated=negative if it shows no lesion"

_ORPHAN = "the annotation file has no image of its name, and is skipped; add the image"
_FOLDERS_WIN = (
    "The images' folders are taken for their classes, and the {} files mark only their regions. "
    "To take the classes from those files, set data.classes_from=annotations. data.columns.mask=none ignores them."
)
_READERS = 8


@dataclass(frozen=True)
class Sidecars:
    tool: str
    files: Sequence[str]
    parse: Parser


def read_sidecars(sidecars: Sidecars, names: Sequence[str], root: str, source: Source) -> Listing:
    """`names` are all the folder's files that have no other use."""
    annotations = set(sidecars.files)
    others = [name for name in names if name not in annotations]
    images = [name for name in others if has_image_name(name)]
    if not images:
        raise InputError(f"{root} holds {sidecars.tool} files, but no images. Give the folder that holds both.")
    own = match_by_name(images, sidecars.files)
    problems = [Problem(_ORPHAN, file, severity="warning") for file in sorted(annotations - set(own.values()))]
    if source.classes_from == "folders" and _has_class_folders(images):
        listing = read_folders(others, root, source)
        marked, faults = _parse_all([one for one in listing.entries if one.image in own], own, sidecars.parse, root)
        label_of = {entry.image: entry.label for entry in listing.entries}
        entries = [entry for entry in listing.entries if entry.image not in own]
        entries += [replace(entry, label=label_of[entry.image]) for entry in marked]
        problems.append(Problem(_FOLDERS_WIN.format(sidecars.tool), severity="warning"))
        return Listing(root, entries, [*listing.problems, *problems, *faults])
    plain = [Entry(image, NO_LESION, split=side_in(PurePosixPath(image).parts[:-1])) for image in images]
    entries, faults = _parse_all([entry for entry in plain if entry.image in own], own, sidecars.parse, root)
    bare = [entry for entry in plain if entry.image not in own]
    if source.unannotated == "negative":
        entries += bare
    else:
        faults += [Problem(NO_ANNOTATION.format(sidecars.tool), entry.image) for entry in bare]
    problems += [Problem(SKIPPED, name, severity="note") for name in others if not has_image_name(name)]
    return Listing(root, without_lone_side(entries), problems + faults, names_regions=True)


def without_lone_side(entries: list[Entry]) -> list[Entry]:
    """Tools call all of an unsplit data set `train`. That fixes no split, so a study may still ask for folds."""
    is_unsplit = all(entry.split in ("", "train") for entry in entries)
    return [replace(entry, split="") for entry in entries] if is_unsplit else entries


def match_by_name(images: Sequence[str], files: Sequence[str]) -> dict[str, str]:
    """Each image's file: the one of its name in the same place, else the only one if no other image has that name."""
    by_place, by_stem = dict[tuple[str, ...], str](), defaultdict[str, list[str]](list)
    for file in files:
        by_place[_place(file)] = file
        by_stem[_place(file)[-1]].append(file)
    namesakes = Counter(_place(image)[-1] for image in images)
    matched = {}
    for image in images:
        place = _place(image)
        if place in by_place:
            matched[image] = by_place[place]
        elif len(by_stem[place[-1]]) == 1 == namesakes[place[-1]]:
            matched[image] = by_stem[place[-1]][0]
    return matched


def _place(name: str) -> tuple[str, ...]:
    *folders, file = PurePosixPath(name).parts
    # Some tools add their extension to the image's.
    stem = split_suffix(file if has_image_name(file) else posixpath.splitext(file)[0])[0]
    return side_in(tuple(folders)), *(folder for folder in folders if not is_structural(folder)), folded(stem)


def _has_class_folders(images: Sequence[str]) -> bool:
    folders = {_place(image)[1:-1] for image in images}
    return len(folders) > 1 and all(folders)


def _parse_all(
    images: list[Entry], files: dict[str, str], parse: Parser, root: str
) -> tuple[list[Entry], list[Problem]]:
    def read(image: Entry) -> list[Entry | Problem]:
        try:
            found = parse(read_text(f"{root}/{files[image.image]}"), image)
        except InputError as error:
            return [Problem(str(error), image.image, detail=files[image.image])]
        return found if any(isinstance(item, Entry) for item in found) else [*found, image]

    with ThreadPoolExecutor(_READERS) as pool:
        items = [item for found in pool.map(read, images) for item in found]
    problems = dict.fromkeys(item for item in items if isinstance(item, Problem))
    return [item for item in items if isinstance(item, Entry)], list(problems)
