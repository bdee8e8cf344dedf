"""`task: classify`."""

from gbray.classify.trainer import ClassifyTrainer
from gbray.tasks.labels import LabelScoring
from gbray.tasks.task import Task

CLASSIFY = Task(
    ClassifyTrainer(),
    "gbray.classify.predictor:ClassPredictor",
    LabelScoring,
    frozen_predictor_path="gbray.classify.frozen:FrozenClassPredictor",
    graph_path="gbray.classify.graph:ClassifierGraph",
)
