"""The plan of a study that trains its recipes on inner folds, as far as time allows, and combines the best."""

import json
import math
import time
from dataclasses import replace

from gbray.core import storage
from gbray.core.errors import StudyFailedError
from gbray.core.hashing import hash_values
from gbray.study.clock import Clock
from gbray.study.inputs import Inputs
from gbray.study.planning.blends import ENSEMBLE, blend
from gbray.study.planning.chains import Chain, make_chain
from gbray.study.planning.plan import Outcome, Plan
from gbray.study.store.stages import Record, Stage, StageStore

_LEAST_SECONDS_TO_START, _SECONDS_TO_STORE = 4, 1


class EnsemblePlan(Plan):
    """A round is one recipe on one inner fold and seed, in every split. Only whole rounds count.

    Under a time limit, the rounds that counted are stored. So the same study ends with the same members again.
    """

    def __init__(self, inputs: Inputs, store: StageStore, clock: Clock | None = None) -> None:
        super().__init__(inputs, store)
        self.clock = clock or Clock(None)
        self._rounds = self._list_rounds()
        self._round_of = {chain: chains for chains in self._rounds.values() for chain in chains}
        self._begun: set[Chain] = set()
        # Like a stage's key, this one knows no test label.
        self._key = hash_values(list(self._rounds), self.study.time_limit)
        self._decision = f"{store.root}/studies/{self.study.title}/time-limits/{self._key}.json"
        if self.study.time_limit and storage.exists(self._decision):
            self._rounds = {key: self._rounds[key] for key in json.loads(storage.read(self._decision))}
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
        return replace(stage, deadline=time.time() + seconds, images_to_test=len(chain.test.test), hurried_key=hurried)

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
        return len(self.wanted) if stage.extracts else round(self.expected_cost() / chain.cost)

    def expected_cost(self) -> float:
        return sum(chain.cost for chain in self.chains)

    def _list_rounds(self) -> dict[str, list[Chain]]:
        """By a hash of their stages. Recipes that come to the same on this data are tried once."""
        rounds: dict[str, list[Chain]] = {}
        folds, seeds = min(map(len, self.inputs.inner_folds.values())), len(self.inputs.splits[0].seeds)
        folds, seeds = (1, 1) if self.study.ensemble is False else (folds, seeds)
        for recipe in self.inputs.recipes:
            for seed, fold in ((seed, fold) for seed in range(seeds) for fold in range(min(recipe.folds, folds))):
                chains = []
                for split, inner in self.inputs.inner_folds.items():
                    chains.append(make_chain(self.inputs, recipe.name, inner[fold], 0, split.seeds[seed], {}))
                    chains[-1].inner_fold = fold if folds > 1 else None
                rounds.setdefault(hash_values([chain.test.key for chain in chains]), chains)
        return rounds

    def _hurried_key(self, key: str) -> str:
        return hash_values(key, self._key)

    def _advance_all(self) -> None:
        # With no limit the order is free, and the longest go first so that no core waits for them at the end.
        chains = self.chains if self.study.time_limit else sorted(self.chains, key=lambda chain: -chain.cost)
        for chain in chains:
            self._advance_to_test(chain)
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
            blend(self, split, list(own)) for split, own in zip(self.inputs.inner_folds, by_split, strict=True)
        ]
        tested, winner = [one for one in blends if one.split.test], blends[-1]
        return Outcome({ENSEMBLE: tested}, tested, winner, winner.val[self.study.scoring.metric])

    def _is_complete(self, chain: Chain) -> bool:
        return chain.state == "finished" and (not chain.split.test or chain.test.key in self.records)
