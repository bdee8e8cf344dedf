"""The `subgroups` block of `summary.json`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Group:
    images: int
    patients: int | None
    labels: dict[str, int]
    """Its images, by their true label."""
    shared: bool
    """Whether it may be shown outside `--out`."""
    test: dict[str, dict[str, float]]


Subgroups = dict[str, dict[str, Group]]
"""By column, and by the group's name."""


def shareable(subgroups: Subgroups) -> Subgroups:
    """What MLflow and logs may be told."""
    return {
        column: {name: group for name, group in groups.items() if group.shared} for column, groups in subgroups.items()
    }
