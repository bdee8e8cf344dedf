"""The queue between the plan and the runtime: it hands out stages, retries failed ones, and tells listeners."""

from collections import Counter
from collections.abc import Callable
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


class Schedule:
    def __init__(self, plan: Plan, on_change: Callable[["Schedule"], None]) -> None:
        self.plan, self.on_change = plan, on_change
        self.running: dict[str, dict[str, float]] = {}
        """The latest report of each stage that was handed out."""
        self._handed_out: dict[str, tuple[Stage, Chain]] = {}
        self.ran: list[tuple[Stage, Chain]] = []
        self.tracebacks: list[str] = []
        self.attempts: Counter[tuple[str, str]] = Counter()
        plan.replay()

    @property
    def wanted(self) -> dict[str, tuple[Stage, Chain]]:
        """A stage that is under way stays here even if the plan no longer needs it, as after a sibling's failure."""
        return self.plan.wanted | self._handed_out

    @property
    def counts(self) -> dict[str, int]:
        """Of training stages. One that several chains share runs once, and counts as reused for the others."""
        keys = self.plan.finished_keys()
        ran = len(set(keys) & {key for stage, _ in self.ran for key in (stage.key, stage.hurried_key)})
        return {"run": ran, "reused": len(keys) - ran, "failed": len(self.plan.failures)}

    def take(self) -> Work | None:
        key = next((key for key in self.plan.wanted if key not in self.running), None)
        if key is None:
            return None
        self.running[key] = {}
        stage, chain = self._handed_out[key] = self.plan.hand_out(key), self.plan.wanted[key][1]
        is_data_parallel = bool(stage.train) and not stage.step.prepares
        wants_gpu = bool(stage.extracts and self.plan.inputs.initial_of(chain.params).backbone)
        return Work(key, stage, _config(stage, chain), self.plan.crowd(key), is_data_parallel, wants_gpu)

    def tick(self) -> None:
        self.on_change(self)

    def report(self, key: str, figures: dict[str, float]) -> None:
        self.running[key] = figures

    def finish(self, key: str, failure: Failure | None) -> None:
        """The store alone says whether a stage is done: a worker can die after it has committed."""
        del self.running[key]
        stage, chain = self._handed_out.pop(key)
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
