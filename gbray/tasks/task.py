"""A task is a trainer, a predictor and a scoring, over one type of output."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from gbray.data.dataset import Dataset
from gbray.data.loading import load_dataset
from gbray.data.source import Source
from gbray.tasks.classes import Classes
from gbray.tasks.predictor import Predictor
from gbray.tasks.scoring import Scoring
from gbray.tasks.trainer import Trainer
from gbray.tasks.weights import Weights


@dataclass(frozen=True)
class Task:
    trainer: Trainer[Any]
    predictor_path: str
    """`module:Class`, which is imported only when it is needed, as it brings in torch."""
    scoring: type[Scoring[Any]]
    load: Callable[[Source], Dataset] = load_dataset
    frozen_predictor_path: str | None = None
    """For weights with a backbone, if they need another class."""
    graph_path: str | None = None
    """Of its `Graph`, if its models can be exported."""

    def predictor(self, classes: Classes, weights: Weights) -> Predictor:
        path = self.frozen_predictor_path if weights.backbone else None
        return resolve_name(path or self.predictor_path)(classes, weights)
