"""The plan of a study that searches each of its arms, compares them, and keeps one model."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median_high
from typing import Any

from gbray.core.errors import StudyFailedError
from gbray.data.splits import Split
from gbray.study.inputs import Inputs
from gbray.study.planning.chains import Chain, make_chain
from gbray.study.planning.halving import Cohort, Cut, place_cuts, tells_apart
from gbray.study.planning.plan import Outcome, Plan
from gbray.study.planning.proposals import Proposer
from gbray.study.store.stages import Stage, StageStore


@dataclass
class _Search:
    """One arm on one split."""

    arm: str
    split: Split
    proposer: Proposer | None
    cohorts: list[Cohort] = field(default_factory=list)
    cuts: list[Cut] = field(default_factory=list)
    """The same for every cohort, so that the sampler can compare their scores."""
    ended: int = 0
    """How many of the first cohorts have ended. A replay skips them."""
    finalists: list[Chain] | None = None
    """The chosen configuration on every seed. Empty if every trial failed."""


class SearchPlan(Plan):
    def __init__(self, inputs: Inputs, store: StageStore) -> None:
        super().__init__(inputs, store)
        self._cohort_of: dict[Chain, tuple[_Search, Cohort]] = {}
        self._searches = [self._open_search(arm, split) for split in inputs.splits for arm in self.study.arms]
        self._refit: Chain | None = None

    def _advance_all(self) -> None:
        for search in self._searches:
            self._advance_search(search)

    def width(self) -> int:
        seeds = sum(len(search.split.seeds) - 1 for search in self._searches)
        return max(seeds, len({chain.stages[-1].key for chain in self._first_chains()}))

    def crowd(self, key: str) -> int:
        stage, chain = self.wanted[key]
        if stage.extracts:
            return len(self.wanted)
        searches, seeds = len(self._searches), len(chain.split.seeds)
        if not chain.split.test or _all_share(self._first_chains(), stage):
            return 1
        if stage.test or chain not in self._cohort_of:
            return searches * seeds
        search, cohort = self._cohort_of[chain]
        is_last = len(cohort.chains) < self.study.cohort or cohort.chains[-1].trial + 1 == self.study.trials
        if search.proposer and not is_last:
            return searches * self.study.trials
        depth = len(chain.records)
        return searches * len({one.stages[: depth + 1][-1].key for one in cohort.chains if one.state != "dropped"})

    def expected_cost(self) -> float:
        """If each cut keeps half. A shared stage runs once."""
        costs: dict[str, float] = {}
        for search in self._searches:
            chains = search.cohorts[0].chains
            cohorts = self.study.trials / len(chains) if search.proposer else 1
            alive = len(chains) if search.proposer else 1
            for depth, stage in enumerate(chains[0].stages):
                runs, done = 0.0, 0.0
                for share in (cut.share for cut in search.cuts if cut.depth == depth):
                    runs += cohorts * alive * (share - done)
                    alive, done = math.ceil(alive / 2), share
                runs = 1 if _all_share(chains, stage) else runs + cohorts * alive * (1 - done)
                costs[stage.key] = stage.step.cost * (runs + len(search.split.seeds) - 1)
        total = sum(costs.values())
        return total + (total / len(self._searches) if len(self.inputs.splits) > 1 else 0)

    def _first_chains(self) -> list[Chain]:
        return [chain for search in self._searches for chain in search.cohorts[0].chains]

    def _open_search(self, arm: str, split: Split) -> _Search:
        space = self.study.space(arm)
        search = _Search(arm, split, Proposer(space, split.seeds[0], self.study.cohort) if space else None)
        if not search.proposer:
            search.finalists = [self._chain(search, 0, seed, {}) for seed in split.seeds]
            self._open_cohort(search, search.finalists)
            return search
        self._propose(search, search.proposer, [])
        # Where the list of stages is itself searched, scores come from different views and do not compare.
        if self.study.halving and not self.study.searches_stages(arm):
            search.cuts = place_cuts(search.cohorts[0].chains)
        return search

    def _propose(self, search: _Search, proposer: Proposer, last_scores: Sequence[float | None]) -> None:
        done = sum(len(cohort.chains) for cohort in search.cohorts)
        proposed = proposer.propose(min(self.study.cohort, self.study.trials - done), last_scores)
        seed = search.split.seeds[0]
        self._open_cohort(search, [self._chain(search, trial, seed, one) for trial, one in enumerate(proposed, done)])

    def _open_cohort(self, search: _Search, chains: list[Chain]) -> None:
        search.cohorts.append(Cohort(chains))
        self._cohort_of |= dict.fromkeys(chains, (search, search.cohorts[-1]))

    def _chain(self, search: _Search, trial: int, seed: int, searched: dict[str, Any]) -> Chain:
        self.chains.append(make_chain(self.inputs, search.arm, search.split, trial, seed, searched))
        return self.chains[-1]

    def _advance_search(self, search: _Search) -> None:
        if search.finalists is None and search.proposer:
            number = search.ended
            # A cohort that this loop appends is visited too. An empty one marks the end of the proposals.
            while number < len(search.cohorts):
                cohort = search.cohorts[number]
                self._advance_cohort(cohort, search.cuts)
                if cohort.chains and cohort is search.cohorts[-1] and (scores := self._telling_scores(search, cohort)):
                    self._propose(search, search.proposer, scores)
                if number == search.ended and not cohort.running:
                    search.ended += 1
                number += 1
            if search.ended < len(search.cohorts):
                return
            trials = [chain for cohort in search.cohorts for chain in cohort.chains]
            search.finalists = []
            if finished := [chain for chain in trials if chain.state == "finished"]:
                best = max(finished, key=self._score)
                others = [self._chain(search, best.trial, seed, best.searched) for seed in search.split.seeds[1:]]
                search.finalists = [best, *others]
        for chain in search.finalists or ():
            self._advance_to_test(chain)

    def _advance_cohort(self, cohort: Cohort, cuts: Sequence[Cut]) -> None:
        for cut in cuts[len(cohort.scores) :]:
            # A failed trial still counts, so that it does not matter when it failed.
            if sum(chain.state != "dropped" for chain in cohort.chains) < 2:
                break
            reached = [self._reach(chain, cut) for chain in cohort.running]
            if not all(reached):
                return
            cohort.halve(cut)
        for chain in cohort.running:
            self._advance(chain, len(chain.stages))

    def _telling_scores(self, search: _Search, cohort: Cohort) -> list[float | None] | None:
        """For the sampler, once they are in: at the first cut that told the first cohort apart, or else at the end."""
        telling = [number for number, scores in enumerate(search.cohorts[0].scores) if tells_apart(scores)]
        if telling and telling[0] < len(cohort.scores):
            return cohort.scores[telling[0]]
        if cohort.running:
            return None
        return [self._score(chain) if chain.state == "finished" else None for chain in cohort.chains]

    def _reach(self, chain: Chain, cut: Cut) -> bool:
        """Whether the chain has got as far as the cut, or has failed."""
        if cut.share == 1:
            return self._advance(chain, cut.depth + 1)
        if self._advance(chain, cut.depth) and chain.state == "running":
            rung = chain.stages[cut.depth].rung(cut.share)
            if record := self._need(rung, chain):
                chain.paused = chain.rungs[rung.key] = record
                return True
        return chain.state != "running"

    def _score(self, chain: Chain) -> float:
        return chain.val[self.study.scoring.metric]

    def _best_arm(self, searches: Sequence[_Search]) -> str:
        """By mean validation score. An arm that lost seeds would be flattered by the rest, so it comes last."""
        planned = sum(len(search.split.seeds) for search in searches) / len(self.study.arms)
        chains = {arm: _finished([one for one in searches if one.arm == arm]) for arm in self.study.arms}
        if not any(chains.values()):
            raise StudyFailedError(self._failure_message())
        standing = {arm: (len(own) == planned, fmean(map(self._score, own))) for arm, own in chains.items() if own}
        return max(standing, key=standing.__getitem__)

    def _conclude(self) -> Outcome | None:
        finalists = {arm: _finished([one for one in self._searches if one.arm == arm]) for arm in self.study.arms}
        chosen = finalists[self._best_arm(self._searches)]
        if len(self.inputs.splits) == 1:
            winner = max(chosen, key=self._score)
            return Outcome(finalists, [winner], winner, self._score(winner))
        headline = []
        for split in self.inputs.splits:
            rivals = [search for search in self._searches if search.split is split]
            arm = self._best_arm(rivals)
            headline += _finished([search for search in rivals if search.arm == arm])
        refit = self._refit = self._refit or self._open_refit(chosen)
        if not self._advance(refit, len(refit.stages)):
            return None
        if refit.state == "failed":
            raise StudyFailedError(f"The refit on all the data failed: {refit.error}")
        return Outcome(finalists, headline, refit, fmean(map(self._score, chosen)))

    def _open_refit(self, chosen: Sequence[Chain]) -> Chain:
        """The configuration that most splits chose, with the median of the epochs and thresholds that they chose."""
        votes = Counter(repr(chain.searched) for chain in chosen)
        best = max(chosen, key=lambda chain: (votes[repr(chain.searched)], self._score(chain)))
        alike = [chain for chain in chosen if chain.searched == best.searched]
        settled = [_medians([chain.records[depth].settled for chain in alike]) for depth in range(len(best.stages))]
        everything = Split(self.study.seeds[:1], "", self.inputs.trainable, (), ())
        chain = make_chain(self.inputs, best.arm, everything, best.trial, everything.seeds[0], best.searched, settled)
        self.chains.append(chain)
        return chain


def _all_share(chains: Sequence[Chain], stage: Stage) -> bool:
    return len(chains) > 1 and all(any(own.key == stage.key for own in chain.stages) for chain in chains)


def _finished(searches: Sequence[_Search]) -> list[Chain]:
    return [chain for search in searches for chain in search.finalists or () if chain.state == "finished"]


def _medians(choices: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {name: median_high(choice[name] for choice in choices) for name in choices[0]}
