"""`task: segment`."""

from gbray.segment.loading import load_regions
from gbray.segment.scoring import MaskScoring
from gbray.segment.trainer import SegmentTrainer
from gbray.tasks.task import Task

SEGMENT = Task(
    SegmentTrainer(),
    "gbray.segment.predictor:Segmenter",
    MaskScoring,
    load_regions,
    frozen_predictor_path="gbray.segment.predictor:FrozenSegmenter",
    graph_path="gbray.segment.graph:SegmenterGraph",
)
