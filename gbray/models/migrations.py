"""Bringing the card of a model that an earlier gbray wrote up to today's format."""

from typing import Any, Final

from gbray.core.errors import InputError

FORMAT_VERSION: Final = 2


def migrate(card: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `model.json` of any format, as today's format has them."""
    if card["format_version"] > FORMAT_VERSION:
        raise InputError(f"it has format {card['format_version']}, which needs a newer gbray.")
    for version in range(card["format_version"], FORMAT_VERSION):
        card = _STEPS[version](card) | {"format_version": version + 1}
    return card


def _from_format_1(card: dict[str, Any]) -> dict[str, Any]:
    """The model goes on reading deep images by the rule that it learned from."""
    card = dict(card)
    card["pixel_scale"] = card.pop("pixel_rule")
    return card


_STEPS = {1: _from_format_1}
