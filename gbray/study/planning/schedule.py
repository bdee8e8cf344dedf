"""The queue between the plan and Ray: it hands out stages, retries failed ones, and tells listeners."""

from collections import Counter
from collections.abc import Callable

from gbray.runtime.faults import UNSEEN_RESULT, Failure, SetupError
from gbray.study.planning.chains import Chain
from gbray.study.planning.plan import Plan
from gbray.study.store.stages import DamagedStageError, Stage

# Lost nodes are counted too, as a trial can be what brings them down.
_ATTEMPTS = {"trial": 2, "node": 8}


class Schedule:
    def __init__(self, plan: Plan, on_change: Callable[["Schedule"], None]) -> None:
        self.plan, self.on_change = plan, on_change
        self.running: dict[str, dict[str, float]] = {}
        """The latest report of each stage that was handed out."""
        self.ran: list[tuple[Stage, Chain]] = []
        self.tracebacks: list[str] = []
        self.attempts: Counter[tuple[str, str]] = Counter()
        plan.replay()

    @property
    def is_over(self) -> bool:
        return not self.plan.wanted

    @property
    def counts(self) -> dict[str, int]:
        """Of training stages. One that several chains share runs once, and counts as reused for the others."""
        keys = [stage.key for stage in self.plan.finished_stages()]
        ran = len(set(keys) & {stage.key for stage, _ in self.ran})
        return {"run": ran, "reused": len(keys) - ran, "failed": len(self.plan.failures)}

    def take(self) -> Stage | None:
        stage = next((stage for key, (stage, _) in self.plan.wanted.items() if key not in self.running), None)
        if stage:
            self.running[stage.key] = {}
        return stage

    def report(self, key: str, figures: dict[str, float]) -> None:
        self.running[key] = figures

    def finish(self, key: str, failure: Failure | None) -> None:
        """The store alone says whether a stage is done: a worker can die after it has committed."""
        del self.running[key]
        if self.plan.collect(key):
            self.ran.append(self.plan.wanted[key])
        else:
            self._fail(key, failure or UNSEEN_RESULT)
        self.plan.replay()
        self.on_change(self)

    def _fail(self, key: str, failure: Failure) -> None:
        if failure.blame == "parent":
            raise DamagedStageError(failure.cause)
        if failure.blame == "setup":
            raise SetupError(failure.cause)
        stage, chain = self.plan.wanted[key]
        self.tracebacks.append(f"{chain.label}: {stage.step.name}: {failure.cause}\n{failure.traceback}")
        self.attempts[key, failure.blame] += 1
        if self.attempts[key, failure.blame] >= _ATTEMPTS[failure.blame]:
            self.plan.failures[key] = failure.cause if failure.blame == "trial" else "every attempt lost a node"
