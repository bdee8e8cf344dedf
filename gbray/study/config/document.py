"""A study file and its `key=value` overrides, as one mapping with absolute paths."""

import re
from collections.abc import Hashable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import yaml

from gbray.core import storage
from gbray.core.errors import InputError

_FILE_PARAMS = ("model", "weights", "init", "region")
_FILE_SUFFIXES = (".pt", ".pth", ".bin", ".safetensors", ".yaml", ".yml")
_RANGE_KINDS = ("uniform", "loguniform", "randint", "choice")
_MOST_LEVELS = 30
_MOST_VALUES = 100_000


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the typed options to convert, so that the labels `no` and `007` stay as typed."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"the key '{repeated[0]}' is given twice{node.start_mark}")
        return super().construct_mapping(node, deep)


def read_document(file: str | None, overrides: Sequence[str], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Paths in the file start at its folder, and those in overrides and settings at the working directory."""
    document = _read_file(storage.resolve(file)) if file else {}
    _check_size(settings, "A setting")
    for change in [*map(_parse_override, overrides), settings]:
        document = _apply(_with_absolute_paths(change, "."), document)
    return document


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_are_blocks = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_are_blocks else value
    return merged


def nest(dotted: str, value: Any) -> dict[str, Any]:
    first, _, rest = dotted.partition(".")
    return {first: nest(rest, value) if rest else value}


def flatten(block: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in block.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def without_folder(value: Any) -> Any:
    """An absolute path's last part. Any other value stays as it is."""
    return PurePath(value).name if isinstance(value, str) and PurePath(value).is_absolute() else value


def _apply(change: Mapping[str, Any], document: Mapping[str, Any]) -> dict[str, Any]:
    """Blocks are merged, but a searched parameter's new range replaces its old one, which may be of another kind."""
    changed = merge(document, change)
    if isinstance(change.get("search"), Mapping):
        changed["search"] = {**changed["search"], **change["search"]}
    return changed


def _load_yaml(text: str | bytes, source: str) -> Any:
    try:
        value = yaml.load(text, _TextLoader)
    except (yaml.YAMLError, ValueError) as error:
        has_odd_space = "\xa0".encode() in (text.encode(errors="replace") if isinstance(text, str) else text)
        hint = "\nIt holds a non-breaking space, as copied text often does. Type that space again." * has_odd_space
        raise InputError(f"{source} is not valid YAML: {error}{hint}") from None
    except RecursionError:
        raise _too_deep(source) from None
    _check_size(value, source)
    return value


def _check_size(value: Any, source: str) -> None:
    """Walks level by level, since a few YAML aliases can make a value endless or huge."""
    level = [value]
    for _ in range(_MOST_LEVELS):
        blocks = [item for item in level if isinstance(item, Mapping | list | tuple)]
        if not blocks:
            return
        if sum(map(len, blocks)) > _MOST_VALUES:
            raise InputError(f"{source} holds over {_MOST_VALUES:,} values. Check its lists and aliases.")
        level = [item for block in blocks for item in (block.values() if isinstance(block, Mapping) else block)]
    raise _too_deep(source)


def _too_deep(source: str) -> InputError:
    return InputError(f"{source} is nested over {_MOST_LEVELS} levels deep. Check its brackets, dots and aliases.")


def _read_file(file: str) -> dict[str, Any]:
    try:
        document = _load_yaml(storage.read(file), file)
    except OSError as error:
        raise InputError(f"Cannot read the study file {file}: {error.strerror or error}") from None
    if not isinstance(document, dict):
        raise InputError(f"{file} is not a study file, which has lines such as 'task: detect' and 'data: PATH'.")
    return _with_absolute_paths({key: value for key, value in document.items() if value is not None}, f"{file}/..")


def _parse_override(override: str) -> dict[str, Any]:
    key, equals, text = override.partition("=")
    if not (key and equals):
        raise InputError(f"'{override}' is not of the form key=value, as in params.epochs=5.")
    if key.count(".") > _MOST_LEVELS:
        raise _too_deep(f"{key[:30]}...")
    value: Any = None if text == "null" else text
    if re.fullmatch(r"\[.*\]|\{.*\}", text) and key != "data.patient":
        value = _load_yaml(text, f"{key}: the value")
    block, _, searched = key.partition(".")
    if block != "search" or not searched:
        return nest(key, value)
    # A searched parameter's name keeps its dots.
    name, _, kind = searched.rpartition(".")
    if name and kind in _RANGE_KINDS:
        return {"search": {name: {kind: value}}}
    return {"search": {searched: value}}


def _with_absolute_paths(given: Mapping[str, Any], base: str) -> dict[str, Any]:
    document = dict(given)
    data = document.get("data")
    if data is not None and not isinstance(data, Mapping):
        data = {"path": data}
    if data and data.get("path"):
        document["data"] = {**data, "path": storage.resolve(str(data["path"]), base)}
    if document.get("storage"):
        document["storage"] = storage.resolve(str(document["storage"]), base)
    if "params" in document:
        document["params"] = _with_absolute_files(document["params"], base)
    if isinstance(document.get("arms"), Mapping):
        document["arms"] = {arm: _with_absolute_files(block or {}, base) for arm, block in document["arms"].items()}
    return document


def _with_absolute_files(params: Any, base: str) -> Any:
    """A value that is there as a file or a model folder becomes its absolute path. Any other is a name."""
    if not isinstance(params, Mapping):
        return params
    files = {key: storage.resolve(str(params[key]), base) for key in _FILE_PARAMS if params.get(key)}
    blocks = {key: _with_absolute_files(params[key], base) for key in files if isinstance(params[key], Mapping)}
    return {**params, **blocks} | {
        key: path for key, path in files.items() if key not in blocks and _is_file_or_model(path)
    }


def _is_file_or_model(path: str) -> bool:
    return (path.endswith(_FILE_SUFFIXES) and storage.exists(path)) or storage.exists(f"{path}/model.json")
