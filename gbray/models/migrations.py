"""Bringing a model that an earlier gbray wrote up to today's format."""

from typing import Any, Final

from gbray.tasks.weights import Arrays, part, prefixed

FORMAT_VERSION: Final = 2


def migrate(fields: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """The fields of a `model.json` of any format and its arrays, as today's format has them."""
    for version in range(fields["format_version"], FORMAT_VERSION):
        fields, arrays = _STEPS[version](fields | {"format_version": version + 1}, arrays)
    return fields, arrays


def _from_format_1(fields: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """One member, whose backbone is a MIL model's embedder. It goes on reading deep images by its own rule."""
    fields["pixel_scale"] = fields.pop("pixel_rule")
    backbone = part(arrays, "embedder.")
    own = {name: array for name, array in arrays.items() if not name.startswith("embedder.")}
    fields["members"] = [{"settings": fields.pop("settings"), "backbone": 0 if backbone else None}]
    fields["backbones"] = [{}] if backbone else []
    return fields, prefixed(own, "members.0.") | prefixed(backbone, "backbones.0.")


_STEPS = {1: _from_format_1}
