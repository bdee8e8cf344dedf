"""`task: mil`."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data.dataset import Dataset, Sample
from gbray.data.files import read_source
from gbray.data.loading import load_dataset
from gbray.data.source import Source
from gbray.evaluation.chance import Chance, chance_accuracy
from gbray.mil.trainer import MilTrainer
from gbray.tasks.classes import Classes
from gbray.tasks.labels import LabelScoring
from gbray.tasks.task import Task


class BagScoring(LabelScoring):
    metric = "accuracy"

    @classmethod
    def find_classes(cls, dataset: Dataset, positive: str | None) -> Classes:
        """The negative class comes first."""
        labels = {sample.label for sample in dataset.samples}
        if len(labels) > 2:
            raise InputError(f"Multiple-instance learning needs two classes, and the data has {len(labels)}.")
        chosen = super().find_classes(dataset, positive).positive
        return Classes(names=(*(labels - {chosen}), chosen), positive=chosen)

    def chance(self, samples: Sequence[Sample]) -> Chance:
        return chance_accuracy([one.patient for one in samples], [one.label for one in samples])


def load_bags(source: Source) -> Dataset:
    from gbray.mil.tables import TEXT_SUFFIXES, bag_dataset, holds_images

    suffix = PurePosixPath(source.path).suffix.lower()
    if suffix not in (".mat", *TEXT_SUFFIXES):
        return load_dataset(source)
    content = read_source(storage.resolve(source.path))
    if holds_images(content, suffix, source.columns.image):
        return load_dataset(source)
    return bag_dataset(content, suffix, source)


MIL = Task(MilTrainer(), "gbray.mil.predictor:BagPredictor", BagScoring, load_bags)
