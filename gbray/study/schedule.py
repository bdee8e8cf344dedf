"""The queue between the plan and Ray: it hands out stages, retries failed ones, and tells listeners."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from traceback import format_exception

from gbray.study.plan import Plan
from gbray.study.stages import Stage

_ATTEMPTS = 2


@dataclass(frozen=True)
class Failure:
    cause: str
    traceback: str = ""

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        return cls(f"{type(error).__name__}: {error}", "".join(format_exception(error)))


LOST_WORKER = Failure("the worker died, perhaps for lack of memory; try a smaller batch_size or image_size")


class Schedule:
    def __init__(self, plan: Plan, on_change: Callable[["Schedule"], None]) -> None:
        self.plan, self.on_change = plan, on_change
        self.running: dict[str, dict[str, float]] = {}
        """The latest report of each stage that was handed out."""
        self.ran: list[str] = []
        self.tracebacks: list[str] = []
        self.attempts: Counter[str] = Counter()
        plan.replay()

    @property
    def is_over(self) -> bool:
        return not self.plan.wanted

    @property
    def counts(self) -> dict[str, int]:
        """Of training stages. One that several chains share runs once, and counts as reused for the others."""
        keys = [stage.key for chain in self.plan.chains for stage in chain.stages[: len(chain.records)]]
        ran = len(set(keys) & set(self.ran))
        return {"run": ran, "reused": len(keys) - ran, "failed": len(self.plan.failures)}

    def take(self) -> Stage | None:
        stage = next((stage for key, (stage, _) in self.plan.wanted.items() if key not in self.running), None)
        if stage:
            self.running[stage.key] = {}
        return stage

    def report(self, key: str, figures: dict[str, float]) -> None:
        self.running[key] = figures
        self.on_change(self)

    def finish(self, key: str, failure: Failure | None) -> None:
        """The store alone says whether a stage is done: a worker can die after it has committed."""
        del self.running[key]
        self.attempts[key] += 1
        if self.plan.collect(key):
            self.ran.append(key)
        else:
            failure = failure or Failure("its result is not in the study's storage, which all nodes must share")
            stage, chain = self.plan.wanted[key]
            self.tracebacks.append(f"{chain.label}: {stage.step.name}: {failure.cause}\n{failure.traceback}")
            if self.attempts[key] >= _ATTEMPTS:
                self.plan.failures[key] = failure.cause
        self.plan.replay()
        self.on_change(self)
