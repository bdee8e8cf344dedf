"""Telling which format a `data` path is in."""

import posixpath

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data import tables
from gbray.data.files import list_folder, read_source
from gbray.data.formats.coco import is_coco, read_coco
from gbray.data.formats.folders import read_folders
from gbray.data.formats.manifest import read_manifest
from gbray.data.formats.oasbud import read_oasbud
from gbray.data.formats.yolo import is_yolo, read_yolo
from gbray.data.limits import MAX_TABLE_BYTES
from gbray.data.source import Listing, Source

FILE_SUFFIXES = (*tables.SUFFIXES, ".yaml", ".yml", ".json", ".mat")

_MOST_COCO_FILES = 12


def list_entries(source: Source) -> Listing:
    path = storage.resolve(source.path)
    if path.lower().endswith(FILE_SUFFIXES):
        return _read_file(path, source)
    names = list_folder(path)
    if not names:
        raise InputError(
            f"{path} is neither a folder with files, nor a manifest (CSV, TSV or xlsx), a YOLO data.yaml, "
            "a COCO JSON file or OASBUD.mat."
        )
    top = [name for name in names if "/" not in name]
    described = (
        [name for name in top if name.lower().endswith(tables.SUFFIXES)]
        or [name for name in top if name.lower().endswith((".yaml", ".yml")) and is_yolo(f"{path}/{name}")]
        or [name for name in top if name.lower().endswith(".mat")]
    )
    if len(described) > 1:
        raise InputError(f"{path} holds {len(described)} tables or data files. Give the path of the one to read.")
    if described:
        return _read_file(f"{path}/{described[0]}", source)
    # Many JSON files are a tool's notes on each image, and not COCO's.
    near = [name for name in names if name.lower().endswith(".json") and name.count("/") <= 2]
    if len(near) <= _MOST_COCO_FILES and (coco := [name for name in near if is_coco(f"{path}/{name}")]):
        return read_coco(path, coco, source)
    return read_folders(names, path, source)


def _read_file(path: str, source: Source) -> Listing:
    folder, name = posixpath.split(path)
    if name.lower().endswith((".yaml", ".yml")):
        return read_yolo(path, source)
    if name.lower().endswith(".json"):
        return read_coco(folder, [name], source)
    if name.lower().endswith(".mat"):
        return read_oasbud(path)
    content = read_source(path, MAX_TABLE_BYTES)
    return Listing(storage.resolve(source.root, folder), *read_manifest(content, path, source))
