"""Folders of masks beside folders of images, whatever they are called."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from gbray.core.errors import InputError
from gbray.data.files import read_limited
from gbray.data.formats.folders.names import WORD, Picture, is_mask_folder, is_structural, side_of, words
from gbray.data.pixels.images import VIDEO_SUFFIXES, open_mask
from gbray.data.pixels.masks import looks_like_mask

_MOST_FOLDERS_OPENED, _FILES_OPENED = 40, 8
_LARGEST_OPENED_BYTES = 2**26


def find_mask_folders(pictures: Sequence[Picture], root: str, given: str | None) -> set[str]:
    """The names of the folders of masks. Any other name than the usual ones is told by the files under it."""
    found = {folder for one in pictures for folder in one.folders if folder == given or is_mask_folder(folder)}
    under, depths = defaultdict[str, list[Picture]](list), dict[str, int]()
    for picture in pictures:
        for depth, folder in enumerate(picture.folders):
            under[folder].append(picture)
            depths[folder] = depth
    largest = sorted(under, key=lambda folder: -len(under[folder]))[:_MOST_FOLDERS_OPENED]
    everywhere = Counter(key for picture in pictures for key in _keys(picture))
    # A class's folder may hold a folder of masks, so the deepest come first.
    for folder in sorted(largest, key=lambda folder: -depths[folder]):
        own = [picture for picture in under[folder] if not found.intersection(picture.folders)]
        inside = Counter(key for picture in under[folder] for key in _keys(picture))
        twins = sum(any(everywhere[key] > inside[key] for key in _keys(picture)) for picture in own)
        if own and not is_structural(folder) and 2 * twins >= len(own) and _are_masks(own, root):
            found.add(folder)
    has_images = any(not found.intersection(picture.folders) for picture in pictures)
    return found if has_images else set(filter(is_mask_folder, found))


def meanings(pictures: Sequence[Picture], mask_folders: Collection[str]) -> dict[str, str]:
    """What the name of each folder of masks, and of its folder of images, says besides that.

    That is what the two have in common: `benign` for `benign_scans` and `benign_truth`, and nothing for `us` and `gt`.
    """
    children, below_masks = defaultdict[tuple[str, ...], set[str]](set), set[str]()
    for folders in {picture.folders for picture in pictures}:
        for depth, folder in enumerate(folders):
            children[folders[:depth]].add(folder)
            if folder in mask_folders:
                below_masks.update(folders[depth + 1 :])
    meant = {}
    for folder in mask_folders:
        beside = set[str]().union(*(names for names in children.values() if folder in names)) - set(mask_folders)
        shared = {other: len(set(words(other)) & set(words(folder))) for other in beside}
        closest = [other for other in beside if shared[other] == max(shared.values())]
        meant[folder] = ""
        if len(closest) == 1 and closest[0] not in below_masks:
            common = _in_common(closest[0], folder)
            meant[closest[0]] = side_of(closest[0]) or common
            meant[folder] = meant[closest[0]] if common else ""
        meant[folder] = side_of(folder) or meant[folder]
    return meant


def _in_common(name: str, other: str) -> str:
    """In the spelling of `name`. Where that holds a side, the rest is the data set's own name."""
    common = WORD.sub(lambda word: word[0] if word[0].casefold() in words(other) else "", name).strip(" _-.")
    return next(filter(None, map(side_of, words(common))), common)


def _keys(picture: Picture) -> set[str]:
    """Loose ones, which only decide whether a folder is worth opening. `01_manual` may be the mask of `01`."""
    return {*picture.as_image(), *picture.as_mask(), picture.stem.rpartition("_")[0] or picture.stem}


def _are_masks(pictures: Sequence[Picture], root: str) -> bool:
    chosen = random.Random(0).sample(pictures, min(len(pictures), _FILES_OPENED))
    doubtful = 0
    for picture in chosen:
        doubtful += not _is_mask(picture, root)
        if doubtful > len(chosen) // _FILES_OPENED:
            return False
    return True


def _is_mask(picture: Picture, root: str) -> bool:
    if picture.suffix in VIDEO_SUFFIXES:
        return False
    try:
        mask = open_mask(read_limited(f"{root}/{picture.name}", _LARGEST_OPENED_BYTES))
    except (InputError, OSError):
        return False
    values = np.asarray(mask if len(mask.getbands()) == 1 and mask.mode != "1" else mask.convert("RGB"))
    # An empty mask is all one shade, and so is one that is drawn in its transparency.
    return bool(values.min() == values.max()) or looks_like_mask(values)
