"""What to run next, as a function of the finished stages alone. To resume a study is to replay its plan."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gbray.study.inputs import Inputs
from gbray.study.planning.chains import Chain
from gbray.study.planning.features import FeaturePlan
from gbray.study.store.stages import Record, Stage, StageStore
from gbray.tasks.outputs import Output


@dataclass(frozen=True)
class Outcome:
    finalists: dict[str, list[Chain]]
    """By arm: the chains of its chosen configurations that were trained and tested."""
    headline: list[Chain]
    """The chains whose test figures describe the winner: itself, or else each split's own choice."""
    winner: Chain
    val: float


class Plan(ABC):
    def __init__(self, inputs: Inputs, store: StageStore) -> None:
        self.inputs, self.study, self.store = inputs, inputs.study, store
        self.records: dict[str, Record] = {}
        self.failures: dict[str, str] = {}
        self.chains: list[Chain] = []
        self.wanted: dict[str, tuple[Stage, Chain]] = {}
        self.outcome: Outcome | None = None
        self.at_once = 1
        """How many stages the cluster can run."""
        self._missing: set[str] = set()
        first = inputs.splits[0]
        # With several splits, the final model learns from all the data.
        learned_from = {*first.train, *first.val} if len(inputs.splits) == 1 else set(inputs.trainable)
        self._features = FeaturePlan(inputs.pool.samples, learned_from, store)

    def replay(self) -> None:
        """Bring the chains up to date, and list in `wanted` the stages that can run now."""
        if self.outcome:
            return
        self._missing, self.wanted = set(self.wanted), {}
        self._advance_all()
        if not self.wanted:
            self.outcome = self._conclude()

    def hand_out(self, key: str) -> Stage:
        """A wanted stage, as its worker gets it."""
        return self.wanted[key][0]

    @abstractmethod
    def width(self) -> int:
        """How many chains can run side by side at most. A resumed study gives the same."""

    @abstractmethod
    def crowd(self, key: str) -> int:
        """How many stages may run beside a wanted one, itself included.

        That decides its threads, and so its rounding. It follows from the plan alone, so a resumed study agrees.
        """

    @abstractmethod
    def expected_cost(self) -> float:
        """The whole study's work."""

    def collect(self, key: str) -> bool:
        """Take a stage's record from the store, if it is there."""
        if record := self.store.record(key):
            self.records[key] = record
        return record is not None

    def outputs(self, key: str) -> list[Output]:
        """A finished stage's, uncalibrated."""
        return [self.study.scoring.output.from_json(self.inputs.classes, one) for one in self.records[key].verdicts]

    def held_out(self, chain: Chain) -> dict[int, Output]:
        """Of its validation images, or else of its training images in the task's own inner folds. A refit has none."""
        return dict(zip(chain.split.val or chain.split.train, self.outputs(chain.stages[-1].key), strict=False))

    def finished_keys(self) -> list[str]:
        """Of training stages and rungs. One that several chains share is listed for each."""
        stages = [stage.key for chain in self.chains for stage in chain.stages[: len(chain.records)]]
        return stages + [key for chain in self.chains for key in chain.rungs]

    def paused_keys(self) -> set[str]:
        """Of the stages that rungs have begun. Once the study is over, their checkpoints are of no more use."""
        return {chain.stages[len(chain.records)].key for chain in self.chains if chain.paused} - self.records.keys()

    def used_keys(self) -> set[str]:
        begun = {stage.rung_of or key for key, (stage, _) in self.wanted.items()}
        return {*self.records, *self.wanted, *begun, *self.paused_keys()}

    def finished_cost(self, running: Sequence[tuple[Stage, float]]) -> float:
        """The work so far. `running` has the progress, from 0 to 1, of stages that are under way."""
        costs, shares = {}, dict[str, float]()
        for chain in self.chains:
            for stage, record in zip(chain.stages, chain.progress, strict=False):
                share = len(record.curves) / stage.step.epochs if record is chain.paused else 1
                costs[stage.key], shares[stage.key] = stage.step.cost, max(share, shares.get(stage.key, 0))
        for stage, share in running:
            whole = stage.rung_of or stage.key
            costs[whole], shares[whole] = stage.step.cost, max(share, shares.get(whole, 0))
        return sum(costs[key] * shares[key] for key in costs)

    @abstractmethod
    def _advance_all(self) -> None: ...

    @abstractmethod
    def _conclude(self) -> Outcome | None:
        """Once nothing is wanted. None if that makes it want more."""

    def _advance(self, chain: Chain, depth: int) -> bool:
        """Whether the chain has got through `depth` stages, or has ended before."""
        while chain.state == "running" and len(chain.records) < depth:
            record = self._need(chain.stages[len(chain.records)], chain)
            if record is None:
                return chain.state != "running"
            chain.records.append(record)
            chain.paused = None
            if len(chain.records) == len(chain.stages):
                chain.state = "finished"
        return True

    def _advance_to_test(self, chain: Chain) -> None:
        if self._advance(chain, len(chain.stages)) and chain.state == "finished" and chain.split.test:
            self._need(chain.test, chain)

    def _need(self, stage: Stage, chain: Chain) -> Record | None:
        if stage.key in self.failures:
            chain.state, chain.error = "failed", self.failures[stage.key]
        elif stage.key not in self.records and (stage.key in self._missing or not self.collect(stage.key)):
            # Looked up only for a stage that has to run, so a finished study needs no features.
            sources = (
                self._features.sources(stage.features, stage.initial) if stage.features and not stage.extracts else []
            )
            found = [self._need(source, chain) for source in sources]
            if all(found):
                ready = replace(stage, feature_stages=tuple(source.key for source in sources))
                self.wanted.setdefault(stage.key, (ready, chain))
        return self.records.get(stage.key)

    def _failure_message(self) -> str:
        causes = Counter(self.failures.values()).most_common(3)
        return "No configuration could be trained and tested:\n" + "\n".join(f"  {n} x {cause}" for cause, n in causes)


class SideBySidePlan(Plan):
    """Its chains are all known at the start, and each trains and is tested whatever becomes of the others."""

    def width(self) -> int:
        return len(self.chains)

    def crowd(self, key: str) -> int:
        return len(self.wanted) if self.wanted[key][0].extracts else len(self.chains)

    def expected_cost(self) -> float:
        return sum(chain.cost for chain in self.chains)

    def _advance_all(self) -> None:
        for chain in self.chains:
            self._advance_to_test(chain)
