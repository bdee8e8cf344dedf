"""Names and values in the forms that MLflow accepts."""

import json
import re
from collections.abc import Mapping
from typing import Any

from mlflow.entities import Param, RunTag

_LONGEST_PARAM, _LONGEST_FIGURE_NAME = 6000, 130


def val_name(figure: str) -> str:
    """A validation figure's name, or a GAN's."""
    return allowed(figure) if "/" in figure else f"val_{figure}"


def allowed(figure: str) -> str:
    """A class's name may hold characters that MLflow refuses."""
    return re.sub(r"[^\w/ -]|(?<=/)/|/$", "_", figure[:_LONGEST_FIGURE_NAME])


def as_text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value))[:_LONGEST_PARAM]


def as_params(params: Mapping[str, Any]) -> list[Param]:
    return [Param(name, as_text(value)) for name, value in params.items()]


def as_tags(tags: Mapping[str, str]) -> list[RunTag]:
    return [RunTag(name, value) for name, value in tags.items()]
