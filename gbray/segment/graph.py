"""A segmenter as it is exported."""

from collections.abc import Sequence

from torch import Tensor

from gbray.segment.predictor import Segmenter
from gbray.tasks.graph import Graph, Preparation
from gbray.tasks.graph_maps import Placed, mean_on_image


class SegmenterGraph(Graph):
    def preparation(self, member: Segmenter) -> Preparation:
        return Preparation("letterbox", member.settings.image_size, member.settings.colour)

    def joined(self, batches: Sequence[Tensor], size: Tensor) -> tuple[Tensor, ...]:
        maps = [member.maps(batch)[0] for member, batch in zip(self.members, batches, strict=True)]
        places = [Placed.of(size, self.preparation(member)) for member in self.members]
        return (mean_on_image(maps, places, self.shares),)

    @property
    def outputs(self) -> dict[str, str]:
        return {
            "maps": "For each class, a map of probabilities that covers the image at a lower resolution. "
            "Resize it bilinearly to the image: the regions are where it is at least 0.5."
        }
