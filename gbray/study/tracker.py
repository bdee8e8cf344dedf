"""What MLflow is told of a study. No path, file name or patient id gets through here."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from typing import Any

from gbray.core import signals
from gbray.core.storage.outages import waiting
from gbray.study.config.document import flatten, without_folder
from gbray.study.inputs import Inputs
from gbray.study.planning.chains import Chain
from gbray.study.planning.plan import Outcome, Plan
from gbray.tracking.runs import StudyRun, Trial, TrialStage


class Tracker:
    """Trials are sent from a thread, so that a slow or absent server holds up no training."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, study = inputs, inputs.study
        samples = inputs.dataset.samples
        params = {
            "task": study.task,
            "data_hash": inputs.dataset.key,
            "images": len(samples),
            "patients": len({sample.patient for sample in samples}) if inputs.dataset.has_patients else "no ids",
            "classes": ", ".join(inputs.classes.names),
            "positive": inputs.classes.positive,
            "arms": ", ".join(study.arms),
            "seeds": list(study.seeds),
            "split": study.split.model_dump(exclude_unset=True),
            "splits": len(inputs.splits),
            "time_limit": study.time_limit,
            "trials": study.trials if study.search else 1,
            "search": {name: str(values.model_dump(exclude_none=True)) for name, values in study.search.items()},
        }
        self._logged: dict[Chain, tuple[int, str]] = {}
        self._unsent: deque[Trial] = deque()
        self._sender, self._stopped = ThreadPoolExecutor(1), False
        self._sending: Future[None] = self._sender.submit(self._send)
        varied = {*study.search, *(name for changes in study.arms.values() for name in flatten(changes))}
        with ExitStack() as stack:
            # A signal in between would leave a new store's tables half made, or the run unmarked.
            with signals.deferred():
                self.run = StudyRun(study.title, inputs.key, flatten(params))
                stack.push(self)
            self.run.offer_view(study.scoring.metric, sorted(varied))
            stack.pop_all()

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        """After an error or a signal, tell MLflow what can be told without waiting. A resumed study tells the rest."""
        if kind:
            self._stopped = signals.is_stopping() or not issubclass(kind, Exception)
            with waiting(False):
                with suppress(Exception):
                    self.flush()
                with suppress(Exception):
                    self.run.abandon("KILLED" if self._stopped else "FAILED")
        self._sender.shutdown()

    def update(self, plan: Plan) -> None:
        for chain in plan.chains:
            now = len(chain.records) + len(chain.rungs), chain.state
            if now != self._logged.get(chain, (0, "running")):
                self._unsent.append(self._trial(chain))
                self._logged[chain] = now
        if self._unsent and self._sending.done():
            self._sending = self._sender.submit(self._send)

    def flush(self) -> None:
        """Whatever the thread could not send is sent here, where an error can be raised."""
        wait([self._sending])
        self._send()

    def _send(self) -> None:
        while self._unsent and not self._stopped:
            self.run.log_trial(self._unsent[0])
            self._unsent.popleft()

    def mark_choices(self, outcome: Outcome) -> None:
        finalists = [chain for chains in outcome.finalists.values() for chain in chains]
        for member in (member for chain in finalists for member in chain.members):
            self.run.mark(member.key, "finalist")
        for place, chain in enumerate(outcome.winner.members):
            self.run.mark(chain.key, "member" if place else "winner")

    def _trial(self, chain: Chain) -> Trial:
        params = {"arm": chain.arm, "seed": chain.seed, "trial": chain.trial, "data_hash": self.inputs.dataset.key}
        params |= {"fold": chain.split.fold} if chain.split.fold else {}
        params |= {} if chain.inner_fold is None else {"inner_fold": chain.inner_fold}
        params |= {name: _readable(value) for name, value in flatten(chain.params.model_dump(mode="json")).items()}
        if chain.state == "finished":
            params |= flatten(chain.records[-1].settled, "chosen.")
        stages = [TrialStage(record.started, record.seconds, record.curves) for record in chain.progress]
        val = chain.val if chain.progress else {}
        return Trial(chain.key, chain.label, params, stages, val, chain.state, chain.error)


def _readable(value: Any) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return " > ".join(" ".join(_parts(item)) for item in value)
    return without_folder(value)


def _parts(block: dict[str, Any]) -> list[str]:
    first, *rest = block.items()
    return [str(first[1]), *(f"{name}={value}" for name, value in rest if value is not None)]
