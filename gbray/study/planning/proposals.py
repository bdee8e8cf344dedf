"""Optuna proposes configurations, a cohort at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from gbray.study.config.spec import Range

_TRIES_FOR_A_NEW_CONFIGURATION = 50


class Proposer:
    """Seeded and told its scores in a fixed order, so it proposes the same whenever the plan is replayed."""

    def __init__(self, space: Mapping[str, Range], seed: int, cohort: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.space = space
        self.distributions = {name: _distribution(values) for name, values in space.items()}
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=cohort, constant_liar=True)
        self.study = optuna.create_study(direction="maximize", sampler=sampler)
        self.proposed: list[dict[str, Any]] = []
        self.open: list[optuna.Trial] = []

    def propose(self, count: int, last_scores: Sequence[float | None]) -> list[dict[str, Any]]:
        """Up to `count` new configurations, given the last cohort's scores, with None for a failure."""
        for trial, score in zip(self.open, last_scores, strict=True):
            # Every metric is at least 0, so a failure teaches the sampler to stay away.
            self.study.tell(trial, -1.0 if score is None else score)
        self.open = []
        for _ in range(count * _TRIES_FOR_A_NEW_CONFIGURATION):
            if len(self.open) == count:
                break
            trial = self.study.ask(self.distributions)
            if trial.params in self.proposed:
                self.study.tell(trial, state=optuna.trial.TrialState.FAIL)
            else:
                self.proposed.append(trial.params)
                self.open.append(trial)
        return [{name: self._value(name, drawn) for name, drawn in trial.params.items()} for trial in self.open]

    def _value(self, name: str, drawn: Any) -> Any:
        choices = self.space[name].choice
        return choices[drawn] if choices else drawn


def _distribution(values: Range) -> BaseDistribution:
    if values.choice:
        return CategoricalDistribution(tuple(range(len(values.choice))))
    low, high, _ = values.landmarks
    return IntDistribution(low, high) if values.randint else FloatDistribution(low, high, log=bool(values.loguniform))
