"""What MLflow is told of a study. No path, file name or patient id gets through here."""

import time
from collections import OrderedDict
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from typing import Any

from gbray.core import signals
from gbray.core.storage.outages import waiting
from gbray.study.config.document import flatten, without_folder
from gbray.study.inputs import Inputs
from gbray.study.planning.chains import Chain
from gbray.study.planning.plan import Outcome
from gbray.study.planning.schedule import Attempt, Schedule
from gbray.tracking.entities import as_text
from gbray.tracking.runs import StudyRun
from gbray.tracking.trials import Epoch, Trial

_SECONDS_BETWEEN_LIVE_CURVES = 3


class Tracker:
    """Trials are sent from a thread, so that a slow or absent server holds up no training.

    Only a trial's newest state waits to be sent, so a slow server gets fewer and larger requests.
    """

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, study = inputs, inputs.study
        self._queued: dict[Chain, tuple[int, str]] = {}
        self._curves_due = time.monotonic()
        self._unsent: OrderedDict[str, Trial] = OrderedDict()
        self._sender, self._stopped = ThreadPoolExecutor(1), False
        self._sending: Future[None] = self._sender.submit(self._send)
        varied = {*study.search, *(name for changes in study.arms.values() for name in flatten(changes))}
        with ExitStack() as stack:
            # A signal in between would leave a new store's tables half made, or the run unmarked.
            with signals.deferred():
                self.run = StudyRun(study.title, inputs.key, _study_params(inputs))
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

    def update(self, schedule: Schedule) -> None:
        """A trial's start, and the end of each of its stages, are sent at once. Its epochs go every few seconds."""
        attempts = {attempt.chain: attempt for attempt in schedule.attempts_under_way() if attempt.is_next_in_chain}
        curves_are_due = time.monotonic() >= self._curves_due
        if curves_are_due:
            self._curves_due = time.monotonic() + _SECONDS_BETWEEN_LIVE_CURVES
        for chain in schedule.plan.chains:
            now, attempt = (len(chain.records) + len(chain.rungs), chain.state), attempts.get(chain)
            has_moved_on = now != self._queued.get(chain, (0, "running"))
            if has_moved_on or (attempt and (curves_are_due or chain not in self._queued)):
                trial = self._trial(chain, attempt)
                self._unsent[trial.key], self._queued[chain] = trial, now
        if self._unsent and self._sending.done():
            self._sending = self._sender.submit(self._send)

    def flush(self) -> None:
        """Whatever the thread could not send is sent here, where an error can be raised."""
        wait([self._sending])
        self._send()

    def describe_winner(self, outcome: Outcome) -> None:
        self.run.describe_winner(_model_name(outcome.winner), _model_params(outcome.winner))

    def mark_choices(self, outcome: Outcome) -> None:
        finalists = [chain for chains in outcome.finalists.values() for chain in chains]
        for member in (member for chain in finalists for member in chain.members):
            self.run.trials.mark(member.key, "finalist")
        for place, chain in enumerate(outcome.winner.members):
            self.run.trials.mark(chain.key, "member" if place else "winner")

    def _send(self) -> None:
        while self._unsent and not self._stopped:
            key, trial = self._unsent.popitem(last=False)
            try:
                self.run.trials.log(trial)
            except Exception:
                self._unsent.setdefault(key, trial)
                raise

    def _trial(self, chain: Chain, attempt: Attempt | None) -> Trial:
        params = {"arm": chain.arm, "seed": chain.seed, "trial": chain.trial, "data_hash": self.inputs.dataset.key}
        params |= {"fold": chain.split.fold} if chain.split.fold else {}
        params |= {} if chain.inner_fold is None else {"inner_fold": chain.inner_fold}
        records, epochs = chain.progress, _stored_epochs(chain)
        return Trial(
            key=chain.key,
            name=chain.label,
            params=params | _settings(chain),
            state=chain.state,
            started=records[0].started if records else time.time(),
            updated=records[-1].started + records[-1].seconds if records else time.time(),
            epochs=epochs + (_live_epochs(attempt) if attempt else []),
            stored=(len(records), len(epochs)),
            seconds=chain.seconds,
            val=chain.val if records else {},
            error=chain.error,
        )


def _stored_epochs(chain: Chain) -> list[Epoch]:
    epochs: list[Epoch] = []
    for stage, record in enumerate(chain.progress, 1):
        for figures in record.curves:
            epochs.append(Epoch(len(epochs) + 1, stage, record.started + record.seconds, figures))
    return epochs


def _live_epochs(attempt: Attempt) -> list[Epoch]:
    """Those that go beyond the stored ones."""
    chain = attempt.chain
    stage, earlier = len(chain.records) + 1, sum(len(record.curves) for record in chain.records)
    in_rungs = len(chain.paused.curves) if chain.paused else 0
    return [
        Epoch(earlier + number, stage, moment, figures)
        for number, (moment, figures) in attempt.epochs.items()
        if number > in_rungs
    ]


def _study_params(inputs: Inputs) -> dict[str, Any]:
    study, samples = inputs.study, inputs.dataset.samples
    params = {
        "task": study.task,
        "data_hash": inputs.dataset.key,
        "images": len(samples),
        "patients": len({sample.patient for sample in samples}) if inputs.dataset.has_patients else "no ids",
        "classes": ", ".join(inputs.classes.names),
        "positive": inputs.classes.positive,
        "sensitivity": study.sensitivity,
        "arms": ", ".join(study.arms),
        "seeds": list(study.seeds),
        "split": study.split.model_dump(exclude_unset=True),
        "splits": len(inputs.splits),
        "time_limit": study.time_limit,
        "trials": study.trials if study.search else 1,
        "search": {name: str(values.model_dump(exclude_none=True)) for name, values in study.search.items()},
    }
    return flatten(params)


def _settings(chain: Chain) -> dict[str, Any]:
    """Its parameters as used, and once it has finished what its training chose."""
    settings = {name: _readable(value) for name, value in flatten(chain.params.model_dump(mode="json")).items()}
    if chain.state == "finished":
        settings |= flatten(chain.records[-1].settled, "chosen.")
    return settings


def _model_params(winner: Chain) -> dict[str, str]:
    """Where an ensemble's members differ, each member's value is listed."""
    members = [{"arm": chain.arm, "seed": chain.seed} | _settings(chain) for chain in winner.members]
    params = {}
    for name in dict.fromkeys(name for member in members for name in member):
        values = [as_text(member.get(name, "-")) for member in members]
        params[name] = values[0] if len(set(values)) == 1 else " | ".join(values)
    if len(members) > 1:
        params["shares"] = " | ".join(f"{share:.2f}" for share in winner.members.values())
    return params


def _model_name(winner: Chain) -> str:
    if len(winner.members) > 1:
        return f"ensemble of {len(winner.members)}"
    (chain,) = winner.members
    settings = _settings(chain)
    kind = settings.get("model") or settings["method"]
    return f"{kind}, {chain.label.removeprefix('default, ')}"


def _readable(value: Any) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return " > ".join(" ".join(_parts(item)) for item in value)
    return without_folder(value)


def _parts(block: Mapping[str, Any]) -> list[str]:
    first, *rest = block.items()
    return [str(first[1]), *(f"{name}={value}" for name, value in rest if value is not None)]
