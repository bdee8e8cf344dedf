"""The queue between the plan and the runtime: it hands out stages, retries failed ones, and tells listeners."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gbray.core.errors import DamagedStageError, SetupError
from gbray.runtime.faults import UNSEEN_RESULT, Failure
from gbray.runtime.work import Work
from gbray.study.config.document import without_folder
from gbray.study.planning.chains import Chain
from gbray.study.planning.plan import Plan
from gbray.study.store.stages import Stage

# Lost nodes are counted too, as a trial can be what brings them down.
_ATTEMPTS = {"trial": 2, "node": 8}


@dataclass(frozen=True)
class Attempt:
    """A stage that was handed out. One that several chains share goes by the first of them."""

    stage: Stage
    chain: Chain
    epochs: dict[int, tuple[float, dict[str, float]]] = field(default_factory=dict)
    """By their number in the stage: when each was reported, and its figures."""

    @property
    def is_next_in_chain(self) -> bool:
        """Whether its chain is waiting for it, or for the features that it computes."""
        if self.chain.state != "running":
            return False
        awaited = self.chain.stages[len(self.chain.records)]
        return bool(self.stage.extracts) or awaited.key == (self.stage.rung_of or self.stage.key)


class Schedule:
    def __init__(self, plan: Plan, on_change: Callable[["Schedule"], None]) -> None:
        self.plan, self.on_change = plan, on_change
        self.running: dict[str, dict[str, float]] = {}
        """The latest report of each stage that was handed out."""
        self._handed_out: dict[str, Attempt] = {}
        self.ran: list[tuple[Stage, Chain]] = []
        self.tracebacks: list[str] = []
        self.attempts: Counter[tuple[str, str]] = Counter()
        plan.replay()

    @property
    def wanted(self) -> dict[str, tuple[Stage, Chain]]:
        """A stage that is under way stays here even if the plan no longer needs it, as after a sibling's failure."""
        return self.plan.wanted | {key: (one.stage, one.chain) for key, one in self._handed_out.items()}

    @property
    def counts(self) -> dict[str, int]:
        """Of training stages. One that several chains share runs once, and counts as reused for the others."""
        keys = self.plan.finished_keys()
        ran = len(set(keys) & {key for stage, _ in self.ran for key in (stage.key, stage.hurried_key)})
        return {"run": ran, "reused": len(keys) - ran, "failed": len(self.plan.failures)}

    def attempts_under_way(self) -> list[Attempt]:
        return list(self._handed_out.values())

    def take(self) -> Work | None:
        key = next((key for key in self.plan.wanted if key not in self.running), None)
        if key is None:
            return None
        self.running[key] = {}
        stage, chain = self.plan.hand_out(key), self.plan.wanted[key][1]
        self._handed_out[key] = Attempt(stage, chain)
        is_data_parallel = bool(stage.train) and not stage.step.prepares
        wants_gpu = bool(stage.extracts and self.plan.inputs.initial_of(chain.params).backbone)
        return Work(key, stage, _config(stage, chain), self.plan.crowd(key), is_data_parallel, wants_gpu)

    def tick(self) -> None:
        self.on_change(self)

    def report(self, key: str, figures: dict[str, float]) -> None:
        self.running[key] = figures
        if "epoch" in figures:
            point = {name: value for name, value in figures.items() if name not in ("epoch", "progress")}
            self._handed_out[key].epochs[int(figures["epoch"])] = time.time(), point

    def finish(self, key: str, failure: Failure | None) -> None:
        """The store alone says whether a stage is done: a worker can die after it has committed."""
        del self.running[key]
        attempt = self._handed_out.pop(key)
        stage, chain = attempt.stage, attempt.chain
        if self.plan.collect(key):
            self.ran.append((stage, chain))
        else:
            self._fail(stage, chain, failure or UNSEEN_RESULT)
        self.plan.replay()
        self.on_change(self)

    def _fail(self, stage: Stage, chain: Chain, failure: Failure) -> None:
        if failure.blame == "parent":
            raise DamagedStageError(failure.cause)
        if failure.blame == "setup":
            raise SetupError(failure.cause)
        key = stage.key
        self.tracebacks.append(f"{chain.label}: {stage.name}: {failure.cause}\n{failure.traceback}")
        self.attempts[key, failure.blame] += 1
        if self.attempts[key, failure.blame] >= _ATTEMPTS[failure.blame]:
            self.plan.failures[key] = failure.cause if failure.blame == "trial" else "every attempt lost a node"


def _config(stage: Stage, chain: Chain) -> dict[str, Any]:
    """A stage that several chains share goes by the first of them."""
    return {
        "name": f"{chain.label}: {stage.name}",
        "arm": chain.arm,
        "fold": chain.split.fold,
        "trial": chain.trial,
        "seed": chain.seed,
        "stage": stage.name,
        "searched": {name: without_folder(value) for name, value in chain.searched.items()},
        "key": stage.key,
    }
