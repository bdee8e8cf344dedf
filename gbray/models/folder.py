"""The model folder: `model.json` and `weights.safetensors`, with no pickle."""

import json
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import safetensors.numpy
from pydantic import Field, PositiveFloat
from safetensors import SafetensorError

from gbray.core.errors import InputError
from gbray.core.hashing import hash_bytes
from gbray.core.options import Options, parse
from gbray.data.files import read_source
from gbray.data.pixels.crop import Crop
from gbray.data.pixels.depth import PER_FILE, Scale
from gbray.data.pixels.viewport import Unit
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.familiarity import Familiarity
from gbray.models.migrations import FORMAT_VERSION, migrate
from gbray.models.seen import Seen
from gbray.models.tasks import TaskName
from gbray.tasks.classes import Classes
from gbray.tasks.weights import Arrays, Weights, part, prefixed

CARD_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
_REGION_MODEL = "region_model"


class OwnTest(Options):
    """What a model's study measured, to set beside another site's figures."""

    figures: dict[str, dict[str, float]]
    images: int
    cross_validated: bool
    unit: Unit | None = None


class Card(Options):
    """All of a model but its members."""

    format_version: Literal[2] = FORMAT_VERSION
    name: str
    version: int | None = None
    task: TaskName
    classes: Classes
    pixel_scale: Scale = PER_FILE
    """How it reads a deep image that declares no depth or window."""
    crop: Crop | None = None
    shares: tuple[PositiveFloat, ...] | None = None
    """How much each member counts, unless they count alike."""
    calibration: Calibration = Calibration()
    familiarity: Familiarity | None = Field(None, repr=False)
    seen: Seen = Field(repr=False)
    test: OwnTest | None = Field(None, repr=False)
    region_classes: tuple[str, ...] = ()
    """Those of its region model that make up the region of interest."""


class Contents(NamedTuple):
    card: Card
    members: tuple[Weights, ...]
    region_model: "Contents | None" = None


class _Member(Options):
    settings: dict[str, Any]
    backbone: int | None = Field(None, ge=0)
    """Its place in the file's `backbones`."""


def folder_files(contents: Contents) -> dict[str, bytes]:
    """By name, the card last. A backbone that members share is stored once."""
    everyone = (*contents.members, *(contents.region_model.members if contents.region_model else ()))
    backbones = {member.backbone.key: member.backbone for member in everyone if member.backbone}
    fields, arrays = _pack(contents, list(backbones))
    for number, backbone in enumerate(backbones.values()):
        arrays |= prefixed(backbone.arrays, f"backbones.{number}.")
    content = safetensors.numpy.save(arrays)
    fields |= {"checksum": hash_bytes(content), "backbones": [backbone.settings for backbone in backbones.values()]}
    return {WEIGHTS_FILE: content, CARD_FILE: json.dumps(fields, indent=1).encode()}


def _pack(contents: Contents, backbones: list[str]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    fields, arrays = contents.card.model_dump(mode="json"), dict[str, np.ndarray]()
    fields["members"] = []
    for number, member in enumerate(contents.members):
        arrays |= prefixed(member.arrays, f"members.{number}.")
        place = backbones.index(member.backbone.key) if member.backbone else None
        fields["members"].append(_Member(settings=member.settings, backbone=place).model_dump(mode="json"))
    if contents.region_model:
        fields[_REGION_MODEL], own = _pack(contents.region_model, backbones)
        arrays |= prefixed(own, f"{_REGION_MODEL}.")
    return fields, arrays


def read_folder(folder: str) -> Contents:
    try:
        return _read(folder)
    except InputError as error:
        raise InputError(f"Cannot load the model in {folder}: {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, SafetensorError):
        raise InputError(f"Cannot load the model in {folder}: {CARD_FILE} is damaged.") from None


def _read(folder: str) -> Contents:
    fields = json.loads(read_source(f"{folder}/{CARD_FILE}"))
    if fields["format_version"] > FORMAT_VERSION:
        raise InputError(f"it has format {fields['format_version']}, which needs a newer gbray.")
    content = read_source(f"{folder}/{WEIGHTS_FILE}")
    if hash_bytes(content) != fields.pop("checksum"):
        raise InputError(f"{WEIGHTS_FILE} is damaged, or belongs to another model.")
    fields, arrays = migrate(fields, safetensors.numpy.load(content))
    backbones = [
        Weights(one, part(arrays, f"backbones.{number}.")) for number, one in enumerate(fields.pop("backbones"))
    ]
    return _unpack(fields, arrays, backbones)


def _unpack(fields: dict[str, Any], arrays: Arrays, backbones: Sequence[Weights]) -> Contents:
    inner, members = fields.pop(_REGION_MODEL, None), []
    region_model = _unpack(inner, part(arrays, f"{_REGION_MODEL}."), backbones) if inner else None
    for number, listed in enumerate(fields.pop("members")):
        member = parse(_Member, listed, CARD_FILE)
        backbone = None if member.backbone is None else backbones[member.backbone]
        members.append(Weights(member.settings, part(arrays, f"members.{number}."), backbone))
    card = parse(Card, fields, CARD_FILE)
    if not members or len(card.shares or members) != len(members):
        raise InputError(f"{CARD_FILE} needs one or more members, and a share for each if it gives any.")
    return Contents(card, tuple(members), region_model)
