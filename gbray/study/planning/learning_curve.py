"""The plan that comes last in a study that asks for a learning curve: the winner's configuration on fewer patients."""

import math
from collections import defaultdict
from dataclasses import replace

from gbray.core.hashing import hash_values
from gbray.data.splits import Split, Splitter
from gbray.models.tasks import TASKS
from gbray.study.audit import too_few_patients
from gbray.study.inputs import Inputs
from gbray.study.planning.chains import Chain, chain_with
from gbray.study.planning.plan import Outcome, SideBySidePlan
from gbray.study.store.stages import StageStore
from gbray.tasks.trainer import Step

_SHARES = (0.25, 0.5, 1.0)
_FOLDS = 4
_FEWEST_OF_A_CLASS = 2
_MOST_EPOCHS = 100_000


class CurvePlan(SideBySidePlan):
    """It cross-validates among the patients outside the first split's test set, and chooses nothing.

    A chain's `test` is its held-out fold. It has no validation set, so those patients do not even choose an epoch.
    """

    def __init__(self, inputs: Inputs, winner: Chain, store: StageStore) -> None:
        # The held-out patients keep their own regions, as validation patients do.
        super().__init__(replace(inputs, found=None), store)
        self.original = min(winner.members, key=lambda member: member.cost)
        self._splitter = Splitter(inputs.dataset, self.study.split, {}, inputs.seen if inputs.inherited else ())
        self.by_share: dict[float, list[Chain]] = {}
        """One chain for each fold. The smallest share comes first."""
        folds, smaller = self._folds(), list[tuple[int, ...]]()
        for share in _SHARES if folds else ():
            trains = [self._share_of(fold.train, share) for fold in folds]
            pairs = list(zip(folds, trains, strict=True))
            if trains != smaller and all(self._is_usable(replace(fold, train=train)) for fold, train in pairs):
                self.by_share[share] = [self._chain(share, number, *pair) for number, pair in enumerate(pairs)]
                smaller = trains
        if len(self.by_share) > 1:
            self.chains = [chain for chains in self.by_share.values() for chain in chains]

    def _folds(self) -> list[Split]:
        """None validates on patients that the initial model has learned from."""
        learned_before = {index for group in self._splitter.seen for index in group.indices}
        folds = self._splitter.inner_folds(self.inputs.splits[0], _FOLDS)
        return [fold for fold in folds if self._is_usable(fold) and learned_before.isdisjoint(fold.val)]

    def _is_usable(self, fold: Split) -> bool:
        task = TASKS[self.study.task]
        return bool(fold.val) and not too_few_patients(task, self.inputs.dataset, self.inputs.classes, fold)

    def _share_of(self, train: tuple[int, ...], share: float) -> tuple[int, ...]:
        """The first patients of each class, in an order that every share has in common."""
        allowed, by_class = set(train), defaultdict(list)
        groups = [*self._splitter.groups, *self._splitter.seen]
        for group in sorted(groups, key=lambda group: hash_values(self.study.split.seed, train, group.patients)):
            if own := allowed.intersection(group.indices):
                by_class[group.stratum].append(own)
        kept: set[int] = set()
        for patients in by_class.values():
            kept.update(*patients[: max(math.ceil(share * len(patients)), _FEWEST_OF_A_CLASS)])
        return tuple(sorted(kept))

    def _chain(self, share: float, number: int, fold: Split, train: tuple[int, ...]) -> Chain:
        params, seed = self.original.params, self.original.seed
        steps = [_stretched(step, len(fold.train) / len(train)) for step in self.study.trainer.steps(params)]
        split = Split((seed,), "", train, (), fold.val)
        chain = chain_with(self.inputs, f"learning curve at {share:.0%}", split, seed, params, steps)
        chain.inner_fold = number
        return chain

    def _conclude(self) -> Outcome:
        """A failure here costs the curve a point, and the study nothing."""
        return Outcome({}, self.chains, self.original, 0)


def _stretched(step: Step, factor: float) -> Step:
    """With more epochs, or else a smaller share would score lower just for taking fewer steps."""
    if not step.epochs:
        return step
    epochs = min(round(step.epochs * factor), _MOST_EPOCHS)
    longer = {"epochs": epochs, "warmup_epochs": step.params["warmup_epochs"] * factor}
    return replace(step, params=step.params | longer, epochs=epochs)
