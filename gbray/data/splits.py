"""Stratified splits that keep each patient, and every copy of their pictures, on one side."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from pydantic import Field, model_validator

from gbray.core.errors import InputError
from gbray.core.hashing import hash_values
from gbray.core.options import Options
from gbray.data.audit.copies import link_patients
from gbray.data.dataset import DataError, Dataset, Problem

Sides = dict[str, dict[str, str]]
"""For each draw, the side that each patient fell on. Keeping it keeps them there when the data changes."""

_STRADDLES = (
    "the split column or folders put one patient, or copies of one picture, on several sides; "
    "move them to one side, or set data.columns.split=none to have a split drawn"
)


class SplitOptions(Options):
    val: float = Field(0.15, gt=0, lt=1)
    test: float = Field(0.20, gt=0, lt=1)
    folds: int | None = Field(None, ge=2, le=100)
    by: Literal["site"] | None = None
    resplit: bool = False
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.folds and self.by:
            raise ValueError("give either folds or by, not both.")
        if (self.folds or self.by) and "test" in self.model_fields_set:
            raise ValueError("test has no effect beside folds or by, which test every patient in turn.")
        if not (self.folds or self.by) and self.val + self.test >= 1:
            raise ValueError("val and test leave nothing to train on.")
        return self


@dataclass(frozen=True)
class Split:
    """Indices into a data set. Every choice is made inside one split, for all of its seeds."""

    seeds: tuple[int, ...]
    fold: str
    train: tuple[int, ...]
    val: tuple[int, ...]
    test: tuple[int, ...]


@dataclass(frozen=True)
class _Group:
    indices: tuple[int, ...]
    patients: tuple[str, ...]
    stratum: str


class Splitter:
    """Draws a study's splits.

    `sides` holds earlier draws and gains the new ones. Samples in `seen` trained the initial model, so their
    groups are never tested. Without `validates`, the task makes its choices inside the training side.
    """

    def __init__(
        self, dataset: Dataset, options: SplitOptions, sides: Sides, seen: Collection[int] = (), validates: bool = True
    ) -> None:
        self.dataset, self.options, self.sides, self.validates = dataset, options, sides, validates
        self.group_of = link_patients(dataset.samples)
        members = defaultdict(list)
        for index, group in enumerate(self.group_of):
            members[group].append(index)
        groups = [self._group(indices) for indices in members.values()]
        self.seen = [group for group in groups if any(index in seen for index in group.indices)]
        self.groups = [group for group in groups if not any(index in seen for index in group.indices)]

    def draw(self, seeds: Sequence[int]) -> list[Split]:
        options = self.options
        if any(sample.split for sample in self.dataset.samples) and (options.folds or options.by or options.resplit):
            raise InputError(
                "The manifest's split column fixes one split, but the study asks for several. "
                "Drop split.folds, split.by and split.resplit, or ignore the column with data.columns.split=none."
            )
        if not self.groups:
            raise InputError(
                "The initial model was trained on every patient here, so none is left to test on. "
                "If these are other people with the same ids, give their ids a prefix."
            )
        splits = []
        for shared in [(seed,) for seed in seeds] if options.resplit else [tuple(seeds)]:
            name = f"seed {options.seed}" + (f", resplit {shared[0]}" if options.resplit and shared[0] else "")
            drawn = self._sites(name) if options.by else self._folds(name) if options.folds else self._hold_out(name)
            for fold, by_side in drawn.items():
                splits.append(Split(shared, fold, *(tuple(sorted(by_side[side])) for side in ("train", "val", "test"))))
        return splits

    def inner_folds(self, split: Split, most: int) -> list[Split]:
        """Each has the split's test set, and validates on one part of the rest. A rare class makes them fewer."""
        rest = {*split.train, *split.val}
        groups = _within(rest, self.groups) or _within(rest, self.seen)
        # Where others have marks, the images without any are a detector's negatives, which a fold can do without.
        marked = [group for group in groups if self.dataset.samples[group.indices[0]].marks]
        count = max(2, min(most, *Counter(group.stratum for group in marked or groups).values()))
        outer = f"fold '{split.fold}' of seed {split.seeds[0] if self.options.resplit else 0}" if split.test else "all"
        name = f"seed {self.options.seed}, {count} inner folds in {outer}"
        by_fold = _indices(self._assign(name, groups, {str(fold): 1.0 for fold in range(count)}))
        held_out = [tuple(sorted(by_fold[str(fold)])) for fold in range(count)]
        return [replace(split, train=tuple(sorted(rest.difference(val))), val=val) for val in held_out]

    def _group(self, indices: list[int]) -> _Group:
        samples = self.dataset.take(indices)
        labels = Counter(sample.stratum or sample.label for sample in samples)
        patients = tuple(sorted({hash_values(sample.patient) for sample in samples}))
        return _Group(tuple(indices), patients, max(sorted(labels), key=labels.__getitem__))

    def _hold_out(self, name: str) -> dict[str, dict[str, list[int]]]:
        given = self._given_sides()
        shares = {"train": 1 - self.options.val - self.options.test, "test": self.options.test, "val": self.options.val}
        if not self.validates:
            shares["train"] += shares.pop("val")
        if not given:
            assigned = self._assign(f"{name}, shares {shares}", self.groups, shares)
            return {"": _indices(assigned | dict.fromkeys(self.seen, "train"))}
        # The column stands as it is. A test set that it lacks comes from its blank rows, or else from training.
        test = {group for group in given if given[group] == "test"}
        if not test:
            pool = [one for one in self.groups if one not in given] or [one for one in given if given[one] == "train"]
            drawn = self._assign(f"{name}, test", pool, {"train": 1 - self.options.test, "test": self.options.test})
            test = {group for group in drawn if drawn[group] == "test"}
        if self.validates and "val" in given.values():
            others = dict.fromkeys([*self.groups, *self.seen], "train")
            return {"": _indices(others | given | dict.fromkeys(test, "test"))}
        return {"": self._around(name, test, self.seen)}

    def _folds(self, name: str) -> dict[str, dict[str, list[int]]]:
        count = self.options.folds or 0
        if len(self.groups) < count:
            raise InputError(f"{count} folds need as many patients, and there are {len(self.groups)}.")
        shares = {str(fold): 1.0 for fold in range(count)}
        fold_of = self._assign(f"{name}, {count} folds", self.groups, shares)
        tests = {fold: {group for group in fold_of if fold_of[group] == fold} for fold in shares}
        return {fold: self._around(f"{name}, fold {fold} of {count}", tests[fold], self.seen) for fold in shares}

    def _sites(self, name: str) -> dict[str, dict[str, list[int]]]:
        samples = self.dataset.samples
        sites = sorted({sample.site for sample in samples})
        if "" in sites or len(sites) < 2:
            raise InputError("split.by=site needs a 'site' column that is filled in every row and names two or more.")
        folds = {}
        for site in sites:
            here = {one for one in (*self.groups, *self.seen) if any(samples[at].site == site for at in one.indices)}
            seen = [group for group in self.seen if group not in here]
            by_side = self._around(f"{name}, without site {site}", here - set(self.seen), seen)
            # A patient seen at two sites is tested on this site's images, and their others sit this fold out.
            by_side["test"] = [index for index in by_side["test"] if samples[index].site == site]
            if by_side["test"]:
                folds[site] = by_side
        return folds

    def _around(self, name: str, test: set[_Group], seen: list[_Group]) -> dict[str, list[int]]:
        """Training and validation for a test set. `seen` groups validate only when there are no others."""
        shares = {"train": 1 - self.options.val, "val": self.options.val} if self.validates else {"train": 1.0}
        rest = [group for group in self.groups if group not in test] or seen
        assigned = self._assign(f"{name}, shares {shares}", rest, shares)
        return _indices(dict.fromkeys(seen, "train") | assigned | dict.fromkeys(test, "test"))

    def _given_sides(self) -> dict[_Group, str]:
        given, problems = {}, []
        for group in self.groups:
            samples = [sample for sample in self.dataset.take(group.indices) if sample.split]
            if len({sample.split for sample in samples}) > 1:
                problems += [Problem(_STRADDLES, sample.name, detail=sample.split) for sample in samples]
            elif samples:
                given[group] = samples[0].split
        if problems:
            raise DataError(problems)
        return given

    def _assign(self, name: str, groups: Sequence[_Group], shares: Mapping[str, float]) -> dict[_Group, str]:
        """Earlier patients keep their side. Each new group goes where its class is furthest below its share."""
        earlier = self.sides.setdefault(name, {})
        # When a new copy joins two earlier patients, training wins: a trained-on patient must never be tested.
        precedence = sorted(shares, key=lambda side: (side != "train", side != "val"))
        assigned = {}
        for group in groups:
            known = {earlier.get(patient) for patient in group.patients}
            if side := next((side for side in precedence if side in known), None):
                assigned[group] = side
        counts = Counter((group.stratum, side) for group, side in assigned.items())
        totals = Counter(assigned.values())
        whole = sum(shares.values())
        for group in sorted(
            set(groups) - set(assigned), key=lambda one: (one.stratum, hash_values(name, one.patients))
        ):
            have = {side: counts[group.stratum, side] for side in shares}
            size = sum(have.values()) + 1
            need = {side: (not have[side], size * shares[side] / whole - have[side], -totals[side]) for side in shares}
            side = assigned[group] = max(need, key=need.__getitem__)
            counts[group.stratum, side] += 1
            totals[side] += 1
        earlier.update({patient: side for group, side in assigned.items() for patient in group.patients})
        return assigned


def _within(indices: set[int], groups: Iterable[_Group]) -> list[_Group]:
    """A group can lie partly outside, as an image without a region of interest may be on no side."""
    cut = (replace(group, indices=tuple(sorted(indices.intersection(group.indices)))) for group in groups)
    return [group for group in cut if group.indices]


def _indices(assigned: Mapping[_Group, str]) -> dict[str, list[int]]:
    by_side: dict[str, list[int]] = defaultdict(list)
    for group, side in assigned.items():
        by_side[side] += group.indices
    return by_side
