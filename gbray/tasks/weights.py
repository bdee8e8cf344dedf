"""A network or a fitted method, as JSON and arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gbray.core.hashing import hash_bytes, hash_values

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Weights:
    settings: dict[str, Any]
    """How to build it."""
    arrays: Arrays = field(default_factory=dict)
    backbone: "Weights | None" = None
    """A frozen network whose features it reads. A model's members may share one."""

    @property
    def source(self) -> str:
        """The same for heads that can share a pass of their backbone, and for no two whole networks that differ."""
        return self.backbone.key if self.backbone else self.key

    @cached_property
    def key(self) -> str:
        arrays = {name: hash_bytes(array.tobytes()) for name, array in self.arrays.items()}
        return hash_values(self.settings, arrays, self.backbone and self.backbone.key)


def part(arrays: Arrays, prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def prefixed(arrays: Arrays, prefix: str) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in arrays.items()}
