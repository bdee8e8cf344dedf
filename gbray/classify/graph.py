"""A classifier as it is exported."""

from collections.abc import Sequence

from torch import Tensor

from gbray.classify.predictor import ClassPredictor
from gbray.tasks.graph import Graph, Preparation, weighted_mean


class ClassifierGraph(Graph):
    takes_size = False

    def preparation(self, member: ClassPredictor) -> Preparation:
        settings = member.settings
        return Preparation("stretch", settings.image_size, settings.colour, settings.crop, settings.equalize)

    def joined(self, batches: Sequence[Tensor], size: None) -> tuple[Tensor, ...]:
        each = [member.network(batch).softmax(1) for member, batch in zip(self.members, batches, strict=True)]
        (probabilities,) = self.calibrated(weighted_mean(each, self.shares), self.members[0].classes.positive_index)
        return (probabilities,)

    @property
    def outputs(self) -> dict[str, str]:
        return {
            "probabilities": "Each class's calibrated probability. The label is the positive class from the threshold "
            "upwards, else the likeliest of the others. Without a threshold, it is the likeliest class."
        }
