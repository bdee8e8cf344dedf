"""What to run next, as a function of the finished stages alone. To resume a study is to replay its plan."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from statistics import fmean, median_high
from typing import Any

from gbray.core.errors import StudyFailedError
from gbray.data.splits import Split
from gbray.study.inputs import Inputs
from gbray.study.planning.chains import Chain, make_chain
from gbray.study.planning.proposals import Proposer
from gbray.study.store.stages import Record, Stage, StageStore


@dataclass
class _Search:
    """One arm on one split."""

    arm: str
    split: Split
    proposer: Proposer | None
    halves: bool
    """Not when the list of stages is itself searched: scores on different views do not compare."""
    cohorts: list[list[Chain]] = field(default_factory=list)
    ended: int = 0
    """How many of the first cohorts have ended. A replay skips them."""
    finalists: list[Chain] | None = None
    """The chosen configuration on every seed. Empty if every trial failed."""


@dataclass(frozen=True)
class Outcome:
    finalists: dict[str, list[Chain]]
    """By arm: the chains of its chosen configurations that were trained and tested."""
    headline: list[Chain]
    """The chains whose test figures describe the winner: itself, or else each split's own choice."""
    winner: Chain
    val: float


class Plan:
    def __init__(self, inputs: Inputs, store: StageStore) -> None:
        self.inputs, self.study, self.store = inputs, inputs.study, store
        self.records: dict[str, Record] = {}
        self.failures: dict[str, str] = {}
        self.chains: list[Chain] = []
        self.wanted: dict[str, tuple[Stage, Chain]] = {}
        self.outcome: Outcome | None = None
        self._searches = [self._open_search(arm, split) for split in inputs.splits for arm in self.study.arms]
        self._refit: Chain | None = None
        self._missing: set[str] = set()

    def replay(self) -> None:
        """Bring the chains up to date, and list in `wanted` the stages that can run now."""
        self._missing, self.wanted = set(self.wanted), {}
        for search in self._searches:
            self._advance_search(search)
        if not self.wanted:
            self.outcome = self._conclude()

    def collect(self, key: str) -> bool:
        """Take a stage's record from the store, if it is there."""
        if record := self.store.record(key):
            self.records[key] = record
        return record is not None

    def finished_stages(self) -> list[Stage]:
        """A stage that several chains share is listed for each."""
        return [stage for chain in self.chains for stage in chain.stages[: len(chain.records)]]

    def width(self) -> int:
        """How many chains can run side by side, now or when the finalists get their other seeds."""
        seeds = sum(len(search.split.seeds) - 1 for search in self._searches if search.finalists is None)
        return max(1, seeds, len({chain.stages[-1].key for chain in self.chains if chain.state == "running"}))

    def is_shared_by_all(self, stage: Stage) -> bool:
        """Whether several chains wait for it, and nothing can run beside it. That is so however far the study is."""
        return _all_share([chain for search in self._searches for chain in search.cohorts[0]], stage)

    def expected_cost(self) -> float:
        """The whole study's work, if halving keeps half each time. A shared stage runs once, and drops no trial."""
        costs: dict[str, float] = {}
        for search in self._searches:
            cohort, trials = search.cohorts[0], self.study.trials if search.proposer else 1
            for stage in cohort[0].stages:
                runs = 1 if _all_share(cohort, stage) else trials
                costs[stage.key] = stage.step.cost * (runs + len(search.split.seeds) - 1)
                if runs > 1 and search.halves and not stage.step.prepares:
                    trials = math.ceil(trials / 2)
        total = sum(costs.values())
        return total + (total / len(self._searches) if len(self.inputs.splits) > 1 else 0)

    def _open_search(self, arm: str, split: Split) -> _Search:
        space = self.study.space(arm)
        proposer = Proposer(space, split.seeds[0], self.study.cohort) if space else None
        search = _Search(arm, split, proposer, self.study.halving and not self.study.searches_stages(arm))
        if search.proposer:
            self._propose(search, search.proposer, [])
        else:
            search.finalists = [self._chain(search, 0, seed, {}) for seed in split.seeds]
            search.cohorts.append(search.finalists)
        return search

    def _propose(self, search: _Search, proposer: Proposer, last_scores: Sequence[float | None]) -> None:
        done = sum(map(len, search.cohorts))
        proposed = proposer.propose(min(self.study.cohort, self.study.trials - done), last_scores)
        seed = search.split.seeds[0]
        search.cohorts.append([self._chain(search, trial, seed, values) for trial, values in enumerate(proposed, done)])

    def _chain(self, search: _Search, trial: int, seed: int, searched: dict[str, Any]) -> Chain:
        self.chains.append(make_chain(self.inputs, search.arm, search.split, trial, seed, searched))
        return self.chains[-1]

    def _advance_search(self, search: _Search) -> None:
        if search.finalists is None and search.proposer:
            # A cohort that this loop appends is visited too. An empty one marks the end of the proposals.
            for number, cohort in enumerate(islice(search.cohorts, search.ended, None), search.ended):
                scores = self._advance_cohort(search, cohort)
                if cohort and cohort is search.cohorts[-1] and scores is not None:
                    self._propose(search, search.proposer, scores)
                if number == search.ended and all(chain.state != "running" for chain in cohort):
                    search.ended += 1
            if search.ended < len(search.cohorts):
                return
            trials = [chain for cohort in search.cohorts for chain in cohort]
            search.finalists = []
            if finished := [chain for chain in trials if chain.state == "finished"]:
                best = max(finished, key=self._score)
                others = [self._chain(search, best.trial, seed, best.searched) for seed in search.split.seeds[1:]]
                search.finalists = [best, *others]
        for chain in search.finalists or ():
            if self._advance(chain, len(chain.stages)) and chain.state == "finished":
                self._need(chain.test, chain)

    def _advance_cohort(self, search: _Search, cohort: list[Chain]) -> list[float | None] | None:
        """Run the cohort, halving it between stages. Gives its scores at the first cut, once they are all in."""
        first_scores = None
        earlier_stages = search.cohorts[0][0].stages[:-1] if search.halves else []
        for depth in (depth for depth, stage in enumerate(earlier_stages, 1) if not stage.step.prepares):
            if not all([self._advance(chain, depth) for chain in cohort]):  # noqa: C419 (every chain must advance)
                return first_scores
            scores = [chain.records[depth - 1].score if len(chain.records) >= depth else None for chain in cohort]
            if _tells_apart(cohort, depth):
                first_scores = first_scores or scores
            ranked = sorted((score for score in scores if score is not None), reverse=True)
            for chain, score in zip(cohort, scores, strict=True):
                # Ties stay: configurations that differ only in later stages have the same score so far.
                if score is not None and score < ranked[(len(ranked) - 1) // 2]:
                    chain.state = "dropped"
        if not all([self._advance(chain, len(chain.stages)) for chain in cohort]):  # noqa: C419
            return first_scores
        return first_scores or [self._score(chain) if chain.state == "finished" else None for chain in cohort]

    def _advance(self, chain: Chain, depth: int) -> bool:
        """Whether the chain has got through `depth` stages, or has ended before."""
        while chain.state == "running" and len(chain.records) < depth:
            record = self._need(chain.stages[len(chain.records)], chain)
            if record is None:
                return chain.state != "running"
            chain.records.append(record)
            if len(chain.records) == len(chain.stages):
                chain.state = "finished"
        return True

    def _need(self, stage: Stage, chain: Chain) -> Record | None:
        if stage.key in self.failures:
            chain.state, chain.error = "failed", self.failures[stage.key]
        elif stage.key not in self.records and (stage.key in self._missing or not self.collect(stage.key)):
            self.wanted.setdefault(stage.key, (stage, chain))
        return self.records.get(stage.key)

    def _score(self, chain: Chain) -> float:
        return chain.val[self.study.method.metric]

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
        everything = Split(self.study.seeds[:1], "", tuple(range(len(self.inputs.dataset.samples))), (), ())
        chain = make_chain(self.inputs, best.arm, everything, best.trial, everything.seeds[0], best.searched, settled)
        self.chains.append(chain)
        return chain

    def _failure_message(self) -> str:
        causes = Counter(self.failures.values()).most_common(3)
        return "No configuration could be trained and tested:\n" + "\n".join(f"  {n} x {cause}" for cause, n in causes)


def _all_share(chains: Sequence[Chain], stage: Stage) -> bool:
    return len(chains) > 1 and all(any(own.key == stage.key for own in chain.stages) for chain in chains)


def _tells_apart(cohort: Sequence[Chain], depth: int) -> bool:
    """A stage that trials share gives them one score, from which the sampler learns nothing."""
    return len({chain.stages[depth - 1].key for chain in cohort}) == len({chain.stages[-1].key for chain in cohort})


def _finished(searches: Sequence[_Search]) -> list[Chain]:
    return [chain for search in searches for chain in search.finalists or () if chain.state == "finished"]


def _medians(choices: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {name: median_high(choice[name] for choice in choices) for name in choices[0]}
