"""Environment variables, which are the only way to configure several of gbray's libraries."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache

# An OpenMP thread that waits for another spins 300,000 times before it sleeps. Beside a busy process, it so keeps the
# core from the very thread that it waits for. A short spin still bridges the gap between two of torch's operations.
_SPIN_SETTINGS = {"GOMP_SPINCOUNT": "3000"}


@contextmanager
def variables(values: Mapping[str, str]) -> Iterator[None]:
    """Set these for the length of the block."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@cache
def limit_spinning() -> Mapping[str, str]:
    """Call this before torch is imported. Returns what it has set, which is nothing if the user has chosen."""
    if os.environ.keys() & {"OMP_WAIT_POLICY", *_SPIN_SETTINGS}:
        return {}
    os.environ.update(_SPIN_SETTINGS)
    return _SPIN_SETTINGS
