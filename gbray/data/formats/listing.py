"""Telling which format a `data` path is in."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data import tables
from gbray.data.files import list_folder, read_source, read_text
from gbray.data.formats import nnunet
from gbray.data.formats.annotations.coco import is_coco, read_coco
from gbray.data.formats.annotations.label_studio import is_label_studio, read_label_studio
from gbray.data.formats.annotations.labelme import is_labelme, parse_labelme
from gbray.data.formats.annotations.sidecars import Sidecars, read_sidecars
from gbray.data.formats.annotations.voc import has_voc_masks, is_voc, read_voc
from gbray.data.formats.annotations.yolo import is_yolo, read_yolo, read_yolo_folder
from gbray.data.formats.folders import NO_CLASS, has_image_name, read_folders
from gbray.data.formats.manifest import read_manifest
from gbray.data.formats.oasbud import read_oasbud
from gbray.data.formats.unsupported import name_annotations, name_layout
from gbray.data.limits import MAX_TABLE_BYTES
from gbray.data.pixels.other_formats import why_name_is_unread
from gbray.data.source import NONE, Listing, Source

FILE_SUFFIXES = (*tables.SUFFIXES, ".yaml", ".yml", ".json", ".mat")

_MOST_COCO_FILES = 12


def list_entries(source: Source, passes_over: Callable[[str], bool] = lambda name: False) -> Listing:
    """`passes_over` tells by its path within a folder that a file is no part of the data."""
    path = storage.resolve(source.path)
    if path.lower().endswith(FILE_SUFFIXES):
        return _read_file(path, source)
    names = [name for name in list_folder(path) if not passes_over(name)]
    if not names:
        raise _no_folder(path)
    if listing := _read_described(path, names, source):
        return listing
    by_folders, refusal = read_folders(names, path, source), None
    for folder, inside in _unwrapped(path, names):
        try:
            if listing := _read_described(folder, inside, source):
                return listing
        except InputError as error:
            # A table further down may be only notes on folders of classes.
            refusal = refusal or error
    listing = _read_annotated(path, names, source, any(entry.masks for entry in by_folders.entries)) or by_folders
    if refusal and not listing.entries:
        raise refusal
    has_images = any(problem.cause == NO_CLASS for problem in listing.problems)
    if not listing.entries and (sentence := name_layout(names, path, has_images)):
        raise InputError(f"{path} cannot be read. {sentence}")
    return listing


def _unwrapped(path: str, names: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each folder that holds all of the content, as that of an archive does, with its files."""
    while True:
        folders = {name.partition("/")[0] for name in names if "/" in name}
        if len(folders) != 1 or any(has_image_name(name) for name in names if "/" not in name):
            return
        path, names = f"{path}/{folders.pop()}", [name.partition("/")[2] for name in names if "/" in name]
        yield path, names


def _read_described(folder: str, names: list[str], source: Source) -> Listing | None:
    """By a file that describes the whole data set, if the folder has one."""
    if nnunet.is_nnunet(names):
        return nnunet.read_nnunet(names, folder, source)
    top = [name for name in names if "/" not in name]
    # Many JSON files are a tool's notes on each image, and not COCO's.
    near = [name for name in names if name.lower().endswith(".json") and name.count("/") <= 2]
    near = near if len(near) <= _MOST_COCO_FILES else []
    described = (
        [name for name in top if name.lower().endswith(tables.SUFFIXES)]
        or [name for name in top if name.lower().endswith((".yaml", ".yml")) and is_yolo(f"{folder}/{name}")]
        or [name for name in top if name.lower().endswith(".mat")]
        or [name for name in top if name in near and _holds(f"{folder}/{name}", is_label_studio)]
    )
    if len(described) > 1:
        raise InputError(f"{folder} holds {len(described)} tables or data files. Give the path of the one to read.")
    if described:
        return _read_file(f"{folder}/{described[0]}", source)
    coco = [name for name in near if is_coco(f"{folder}/{name}")]
    return read_coco(folder, coco, source) if coco else None


def _read_annotated(folder: str, names: list[str], source: Source, has_masks: bool) -> Listing | None:
    """By an annotation file for each image, if there are such. Masks that were made from those files outrank them."""
    if has_voc_masks(names):
        return read_voc(_annotations(folder, names, ".xml", is_voc), names, folder, source)
    if has_masks or source.columns.mask.lower() == NONE:
        return None
    if files := _annotations(folder, names, ".json", is_labelme):
        return read_sidecars(Sidecars("labelme", files, parse_labelme), names, folder, source)
    if files := _annotations(folder, names, ".xml", is_voc):
        return read_voc(files, names, folder, source)
    return read_yolo_folder(names, folder, source)


def _annotations(folder: str, names: Sequence[str], suffix: str, is_kind: Callable[[str], bool]) -> list[str]:
    """The files with that suffix, if the first, the middle or the last of them is of the kind."""
    files = [name for name in names if name.lower().endswith(suffix)]
    tried = {*files[:1], *files[len(files) // 2 :][:1], *files[-1:]}
    return files if any(_holds(f"{folder}/{name}", is_kind) for name in tried) else []


def _holds(uri: str, is_kind: Callable[[str], bool]) -> bool:
    with suppress(InputError):
        return is_kind(read_text(uri))
    return False


def _read_file(path: str, source: Source) -> Listing:
    folder, name = posixpath.split(path)
    if name.lower().endswith((".yaml", ".yml")):
        return read_yolo(path, source)
    if name.lower().endswith(".json"):
        return _read_json(folder, name, source)
    if name.lower().endswith(".mat"):
        return read_oasbud(path)
    content = read_source(path, MAX_TABLE_BYTES)
    entries, problems = read_manifest(content, path, source, source.needs_labels)
    names_regions = any(entry.names_region for entry in entries)
    return Listing(storage.resolve(source.root, folder), entries, problems, names_regions=names_regions)


def _read_json(folder: str, name: str, source: Source) -> Listing:
    path = f"{folder}/{name}"
    if name == nnunet.DESCRIPTION and nnunet.is_nnunet(names := list_folder(folder)):
        return nnunet.read_nnunet(names, folder, source)
    if _holds(path, is_label_studio):
        return read_label_studio(path, source)
    if storage.exists(path) and not is_coco(path):
        if _holds(path, is_labelme):
            raise InputError(f"{path} is labelme's file for one image. Give the folder of all images and their files.")
        if sentence := name_annotations(path):
            raise InputError(f"{path} cannot be read. {sentence}")
    return read_coco(folder, [name], source)


def _no_folder(path: str) -> InputError:
    if storage.exists(path):
        if sentence := name_annotations(path) or why_name_is_unread(path):
            return InputError(f"{path} cannot be read: {sentence[0].lower()}{sentence[1:].removesuffix('.')}.")
        if has_image_name(path) or path.lower().endswith((".xml", ".names", ".data")):
            return InputError(f"{path} is one file of a data set. Give the folder that holds them all.")
    return InputError(
        f"{path} is neither a folder with files, nor a manifest (CSV, TSV or xlsx), a YOLO data.yaml, "
        "a COCO or Label Studio JSON file or OASBUD.mat."
    )
