"""The plan of a study that trains its recipes on inner folds, as far as time allows, and combines the best."""

import json
import math
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from gbray.core import storage
from gbray.core.errors import StudyFailedError
from gbray.core.hashing import hash_values
from gbray.data.splits import Split
from gbray.study.clock import Clock
from gbray.study.inputs import Inputs
from gbray.study.planning.chains import Chain, make_chain
from gbray.study.planning.plan import Outcome, Plan
from gbray.study.planning.selection import Candidate, HeldOut, Selector, pool, shares_of, together
from gbray.study.store.stages import Record, Stage, StageStore

ENSEMBLE = "default"
"""The name of its one arm in the results."""
_LEAST_SECONDS_TO_START, _SECONDS_TO_STORE = 4, 1


@dataclass(frozen=True)
class Entry:
    """A recipe's models in one split, and what became of them."""

    name: str
    chains: list[Chain]
    held_out: HeldOut
    share: float


@dataclass(eq=False)
class Blend(Chain):
    """An ensemble, where the results expect a chain. Its stages and records are those of the best member."""

    entries: list[Entry] = field(default_factory=list)
    """The best alone first."""
    held_out: HeldOut = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    gain: float = 0
    """Over the best alone, on held-out images."""

    @property
    def members(self) -> dict[Chain, float]:
        return {chain: one.share / len(one.chains) for one in self.entries if one.share for chain in one.chains}

    @property
    def val(self) -> dict[str, float]:
        return self.figures


class EnsemblePlan(Plan):
    """A round is one recipe on one inner fold and seed, in every split. Only whole rounds count.

    Under a time limit, the rounds that counted are stored. So the same study ends with the same members again.
    """

    def __init__(self, inputs: Inputs, store: StageStore, clock: Clock | None = None) -> None:
        super().__init__(inputs, store)
        self.clock = clock or Clock(None)
        self._combines = self.study.ensemble is not False
        self._rounds = self._list_rounds()
        self._round_of = {chain: chains for chains in self._rounds.values() for chain in chains}
        self._begun: set[Chain] = set()
        # Like a stage's key, this one knows no test label.
        self._key = hash_values(list(self._rounds), self.study.time_limit)
        self._decision = f"{store.root}/studies/{self.study.title}/time-limits/{self._key}.json"
        if self.study.time_limit and storage.exists(self._decision):
            self._keep(json.loads(storage.read(self._decision)))
        self.chains = [chain for chains in self._rounds.values() for chain in chains]

    def close(self) -> None:
        """Time is up."""
        self.wanted, self.outcome = {}, self._conclude()

    def hand_out(self, key: str) -> Stage:
        """Each split gets an equal part of the time, and each of a chain's stages a part by its cost."""
        stage, chain = self.wanted[key]
        if not (self.study.time_limit and stage.train):
            return stage
        waiting = sum(one is chain or one not in self._begun for one in self._round_of[chain] if not one.records)
        self._begun.add(chain)
        share = stage.step.cost / sum(one.step.cost for one in chain.stages[len(chain.records) :])
        seconds = (self.clock.seconds_to_train - _SECONDS_TO_STORE) * share / max(1, math.ceil(waiting / self.at_once))
        hurried = self._hurried_key(key)
        return replace(stage, deadline=time.time() + seconds, images_to_test=len(chain.split.test), hurried_key=hurried)

    def collect(self, key: str) -> bool:
        """A hurried result comes first, as a longer study may have finished the whole stage since."""
        record = self.store.record(self._hurried_key(key)) if self.study.time_limit else None
        if record:
            self.records[key] = self.records[self._hurried_key(key)] = record
        return record is not None or super().collect(key)

    def width(self) -> int:
        return len(self.chains)

    def crowd(self, key: str) -> int:
        stage, chain = self.wanted[key]
        return len(self.wanted) if stage.extracts else round(self.expected_cost() / _cost(chain))

    def expected_cost(self) -> float:
        return sum(map(_cost, self.chains))

    def _list_rounds(self) -> dict[str, list[Chain]]:
        """By a hash of their stages. Recipes that come to the same on this data are tried once."""
        rounds: dict[str, list[Chain]] = {}
        folds, seeds = min(map(len, self.inputs.inner_folds.values())), len(self.inputs.splits[0].seeds)
        folds, seeds = (folds, seeds) if self._combines else (1, 1)
        for recipe in self.inputs.recipes:
            for seed, fold in ((seed, fold) for seed in range(seeds) for fold in range(min(recipe.folds, folds))):
                chains = []
                for split, inner in self.inputs.inner_folds.items():
                    chains.append(make_chain(self.inputs, recipe.name, inner[fold], 0, split.seeds[seed], {}))
                    chains[-1].inner_fold = fold if folds > 1 else None
                rounds.setdefault(hash_values([chain.test.key for chain in chains]), chains)
        return rounds

    def _keep(self, keys: list[str]) -> None:
        self._rounds = {key: chains for key, chains in self._rounds.items() if key in keys}

    def _hurried_key(self, key: str) -> str:
        return hash_values(key, self._key)

    def _advance_all(self) -> None:
        # With no limit the order is free, and the longest go first so that no core waits for them at the end.
        chains = self.chains if self.study.time_limit else sorted(self.chains, key=_cost, reverse=True)
        for chain in chains:
            if self._advance(chain, len(chain.stages)) and chain.state == "finished" and chain.split.test:
                self._need(chain.test, chain)
        if self.study.time_limit:
            self.wanted = self._worth_the_time()

    def _worth_the_time(self) -> dict[str, tuple[Stage, Chain]]:
        """Tests go first, as they are short and a model counts only with its test.

        No chain begins while an earlier one waits for features, since it would keep that one's place to the end.
        """
        tests, others, awaits_features = {}, {}, False
        has_time = self.clock.seconds_to_train > _LEAST_SECONDS_TO_START
        for key, (stage, chain) in self.wanted.items():
            awaits_features |= bool(stage.extracts)
            if stage.test:
                tests[key] = stage, chain
            elif chain in self._begun or (has_time and (stage.extracts or not awaits_features)):
                others[key] = stage, chain
        return tests | others

    def _need(self, stage: Stage, chain: Chain) -> Record | None:
        record = super()._need(stage, chain)
        if record and record.hurried:
            chain.rename(len(chain.records), self._hurried_key(stage.key))
        return record

    def _conclude(self) -> Outcome:
        counted = [key for key, chains in self._rounds.items() if all(map(self._is_complete, chains))]
        if not counted:
            is_late = any(chain.state != "failed" for chain in self.chains) and self.study.time_limit
            raise self.clock.too_short() if is_late else StudyFailedError(self._failure_message())
        if self.study.time_limit:
            storage.write(self._decision, json.dumps(counted).encode())
        for chain in self.chains:
            chain.state = "dropped" if chain.state == "running" and chain.records else chain.state
        self.chains = [chain for chain in self.chains if chain.state != "running"]
        by_split = zip(*(self._rounds[key] for key in counted), strict=True)
        blends: list[Chain] = [
            self._blend(split, list(own)) for split, own in zip(self.inputs.inner_folds, by_split, strict=True)
        ]
        tested, winner = [blend for blend in blends if blend.split.test], blends[-1]
        return Outcome({ENSEMBLE: tested}, tested, winner, winner.val[self.study.scoring.metric])

    def _is_complete(self, chain: Chain) -> bool:
        return chain.state == "finished" and (not chain.split.test or chain.test.key in self.records)

    def _blend(self, split: Split, chains: list[Chain]) -> Blend:
        by_name = defaultdict(list)
        for chain in chains:
            is_brief = chain.records[-1].hurried and 2 * len(chain.records[-1].curves) <= chain.stages[-1].step.epochs
            by_name[f"{chain.arm}, cut short" if is_brief else chain.arm].append(chain)
        names = {self._candidate(own): name for name, own in by_name.items()}
        selector = Selector(self.study.scoring(self.inputs.classes), self.inputs.dataset.samples)
        chosen = selector.select(list(names))[: None if self._combines else 1]
        shares = dict(zip(chosen, shares_of(chosen), strict=True))
        entries = [
            Entry(names[one], by_name[names[one]], one.held_out, shares.get(one, 0))
            for one in sorted(names, key=lambda one: one is not chosen[0])
        ]
        held_out, lead = together(chosen), entries[0].chains[0]
        prepared = {name: value for chain in chains for name, value in chain.val.items() if "/" in name}
        figures = prepared | {self.study.scoring.metric: selector.score(held_out)}
        gain = selector.gain(held_out, chosen[0].held_out)
        own: dict[str, Any] = vars(lead) | {"arm": ENSEMBLE, "seed": split.seeds[0], "inner_fold": None}
        return Blend(**own, entries=entries, held_out=held_out, figures=figures, gain=gain)

    def _candidate(self, chains: list[Chain]) -> Candidate:
        held_out = pool([(self.held_out(chain), 1) for chain in chains])
        return Candidate(self.study.trainer.origin(chains[0].params), len(chains), held_out)


def _cost(chain: Chain) -> float:
    return sum(stage.step.cost for stage in chain.stages)
