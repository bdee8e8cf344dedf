"""The `data` block of a study, and the entries that manifests and folders are read into."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic import Field, field_validator, model_validator

from gbray.data.dataset import Box
from gbray.options import Options

NONE = "none"


class Columns(Options):
    """The manifest's header for each of gbray's columns, where it differs. `none` ignores a column."""

    image: str = "image"
    label: str = "label"
    patient: str = "patient"
    mask: str = "mask"
    x0: str = "x0"
    y0: str = "y0"
    x1: str = "x1"
    y1: str = "y1"
    split: str = "split"
    site: str = "site"


class Source(Options):
    path: str = Field(min_length=1)
    root: str = "."
    """The folder that the manifest's paths start from, relative to the manifest."""
    columns: Columns = Columns()
    patient: str | None = None
    """`none` when there are no ids, or a regular expression whose first group finds the id in an image's path."""

    @model_validator(mode="before")
    @classmethod
    def _accept_a_bare_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else given

    @field_validator("patient")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        if pattern is None or pattern.lower() == NONE:
            return pattern and NONE
        try:
            groups = re.compile(pattern).groups
        except re.error:
            groups = 0
        if not groups:
            raise ValueError(
                "give 'none', or a regular expression with a group that finds the id in the image's path. "
                "To name a manifest's column, set data.columns.patient."
            )
        return pattern


@dataclass(frozen=True)
class Entry:
    """An image, or one of its masks or boxes, before any file is opened."""

    image: str
    label: str
    patient: str = ""
    masks: tuple[str, ...] = ()
    box: Box | None = None
    split: str = ""
    site: str = ""
    row: int | None = None
