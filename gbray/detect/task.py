"""`task: detect`."""

from gbray.detect.scoring import BoxScoring
from gbray.detect.trainer import DetectTrainer
from gbray.tasks.task import Task

DETECT = Task(
    DetectTrainer(),
    "gbray.detect.predictor:Detector",
    BoxScoring,
    frozen_predictor_path="gbray.detect.frozen.predictor:FrozenDetector",
    graph_path="gbray.detect.graph:DetectorGraph",
)
