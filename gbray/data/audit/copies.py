"""Keeping the copies of a picture on one side of a split."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from gbray.data.audit.fingerprints import GRAIN_SIZE, connect, grain, group_copies, in_all_turns
from gbray.data.dataset import Problem, Sample
from gbray.data.tables import folded

_FINGERPRINT_BITS = 512
_MOST_DIFFERING_BITS = 130
_LARGEST_DROPPED_SHARE = 0.5
_COPY = "the image has an exact, near, mirrored or turned copy, and they stay on one side of the split"
CONFLICT = "the image has a copy with another label, so they are left out; correct the label, or remove one"
_MOSTLY_CONFLICTS = "Most images have a copy with another label. Check that each class has pictures of its own."


def tie_copies(samples: Sequence[Sample]) -> tuple[list[Sample], list[Problem]]:
    """The samples with a tie between copies, less the copies whose labels conflict, and a line for each copy.

    Frames of one clip are alike by nature, and their labels may differ as a lesion comes into view.
    """
    thumbnails = [sample.thumbnail for sample in samples if sample.thumbnail is not None]
    members = defaultdict(list)
    for sample, group in zip(samples, group_copies(thumbnails, [sample.file for sample in samples]), strict=True):
        members[group].append(sample)
    groups = [sorted(group, key=lambda one: one.name) for group in members.values() if len(group) > 1]
    problems, changed = [], dict[Sample, Sample | None]()
    for number, group in enumerate(sorted(groups, key=lambda group: group[0].name), 1):
        if len({sample.label for sample in group}) > 1:
            changed |= dict.fromkeys(group)
            problems += [Problem(CONFLICT, one.name, None, "warning", f"group {number}, {one.label}") for one in group]
        else:
            tie = f"copy {min(one.digest for one in group)}"
            changed |= {one: replace(one, ties=(*one.ties, tie)) for one in group}
            problems += [Problem(_COPY, one.name, None, "note", f"group {number}") for one in group]
    kept = [one for one in (changed.get(sample, sample) for sample in samples) if one]
    if len(samples) - len(kept) > _LARGEST_DROPPED_SHARE * len(samples):
        problems.append(Problem(_MOSTLY_CONFLICTS))
    return kept, problems


def copy_groups(samples: Sequence[Sample]) -> list[list[str]]:
    """The names in each group that `tie_copies` found."""
    groups = defaultdict(list)
    for sample in sorted(samples, key=lambda one: one.name):
        for tie in (tie for tie in sample.ties if tie.startswith("copy ")):
            groups[tie].append(sample.name)
    return list(groups.values())


def link_patients(samples: Sequence[Sample]) -> np.ndarray:
    """A group number for each sample of one data set. A group is a patient, with all who share a copy of a picture."""
    links = []
    first: dict[tuple[str, str], int] = {}
    for index, sample in enumerate(samples):
        # 'p1' and 'P1' may be one person, and keeping two people on one side costs nothing.
        keys = ("id", folded(sample.patient)), ("file", sample.digest), *(("tie", tie) for tie in sample.ties)
        links += [(index, first.setdefault(key, index)) for key in keys]
    return connect(len(samples), links)


def fingerprints(samples: Sequence[Sample]) -> np.ndarray:
    """uint8 (n, 64): the signs of fixed random projections, which near copies share and which hold no pixels."""
    grains = np.array([grain(sample.thumbnail) for sample in samples if sample.thumbnail is not None])
    return _signs(grains.reshape(-1, GRAIN_SIZE))


def is_known(sample: Sample, known: np.ndarray) -> bool:
    """Whether one of the `known` fingerprints is near that of its picture, as it is or mirrored or turned."""
    if sample.thumbnail is None:
        return False
    return bool(matches_any(_signs(in_all_turns(grain(sample.thumbnail))), known).any())


def matches_any(candidates: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each candidate fingerprint, whether a known one is near it."""
    # Eight bytes at a time, with the long axis last, is many times faster than byte by byte.
    words = np.ascontiguousarray(known.view(np.uint64).T)
    differing = (np.bitwise_count(words ^ one[:, None]).sum(0, np.uint16) for one in candidates.view(np.uint64))
    return np.array([(bits <= _MOST_DIFFERING_BITS).any() for bits in differing], bool)


def _signs(grains: np.ndarray) -> np.ndarray:
    return np.packbits(grains @ _projections() > 0, axis=1)


@cache
def _projections() -> np.ndarray:
    # RandomState's stream is frozen, and stored fingerprints depend on it.
    return np.random.RandomState(0).standard_normal((GRAIN_SIZE, _FINGERPRINT_BITS)).astype(np.float32)
