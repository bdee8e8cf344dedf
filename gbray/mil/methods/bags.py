"""Bags stacked into one array, with a cache of the work already done on them."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from gbray.core.errors import InputError

Result = TypeVar("Result")


class Bags:
    """A read-only sequence of bags. Estimators fitted on the same `Bags` share whatever they ask of `shared`.

    `instances` holds all instances in order, as float32 rows or as uint8 pixels. Bag i is rows
    `edges[i]` to `edges[i + 1]`.
    """

    def __init__(self, bags: Iterable[np.ndarray]) -> None:
        arrays = [np.asarray(bag) for bag in bags]
        if not arrays:
            raise InputError("There are no bags.")
        for index, bag in enumerate(arrays):
            if bag.ndim < 2 or bag.size == 0:
                raise InputError(
                    f"Bag {index} has shape {bag.shape}; a bag needs a row for each instance, one or more."
                )
            if bag.shape[1:] != arrays[0].shape[1:]:
                raise InputError(f"Bag {index} has instances of shape {bag.shape[1:]}, bag 0 of {arrays[0].shape[1:]}.")
            if not np.isfinite(bag).all():
                raise InputError(f"Bag {index} holds a missing or infinite value.")
        self.instances = np.concatenate(arrays, dtype=np.float32 if arrays[0].ndim == 2 else None)
        self.sizes = np.array([len(bag) for bag in arrays])
        self.edges = np.concatenate([[0], np.cumsum(self.sizes)])
        self._results: dict[Hashable, Any] = {}

    @classmethod
    def of(cls, bags: Iterable[np.ndarray]) -> "Bags":
        return bags if isinstance(bags, Bags) else cls(bags)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.instances[self.edges[:-1][index] : self.edges[1:][index]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(self.split(self.instances))

    def shared(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """`function(self, *arguments)`, computed once for equal arguments. Callers must not change the result."""
        key = (function, *(value.tobytes() if isinstance(value, np.ndarray) else value for value in arguments))
        if key not in self._results:
            self._results[key] = function(self, *arguments)
        return self._results[key]

    def split(self, by_instance: np.ndarray) -> list[np.ndarray]:
        return np.split(by_instance, self.edges[1:-1])

    def spread(self, by_bag: np.ndarray) -> np.ndarray:
        """Each bag's value, repeated for each of its instances."""
        return np.repeat(by_bag, self.sizes, axis=0)

    def reduce(self, operation: np.ufunc, by_instance: np.ndarray, axis: int = 0) -> np.ndarray:
        """Sum, minimum or the like over each bag's instances, which lie along `axis`."""
        return operation.reduceat(by_instance, self.edges[:-1], axis=axis)

    def argmax(self, by_instance: np.ndarray) -> np.ndarray:
        """The row in `instances` of each bag's highest value."""
        highest = np.flatnonzero(by_instance == self.spread(self.reduce(np.maximum, by_instance)))
        return highest[np.searchsorted(highest, self.edges[:-1])]
