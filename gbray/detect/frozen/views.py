"""The pictures whose features a detector's head learns from, with their boxes and masks."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gbray.data.dataset import Sample
from gbray.data.pixels.images import as_grey
from gbray.detect.params import StepParams
from gbray.detect.views import Frame, crops, lesion_boxes
from gbray.tasks.frozen import features_of, open_backbone
from gbray.tasks.weights import Weights
from gbray.training.frozen.views import draw_view
from gbray.training.placement import Placement

_SHARES_OF_A_MISSING_LESION = (0.1, 0.2, 0.3)


def placed_frames(sample: Sample, names: Sequence[str], params: StepParams) -> list[Frame]:
    """The sample whole, or a crop about each lesion, on the network's square. Its views take them in turn."""
    pixels = sample.pixels()
    region = sample.region(pixels.shape) if sample.masks else None
    mask = None if region is None else region.view(np.uint8) * np.uint8(255)
    whole = Frame(as_grey(pixels) if params.colour is False else pixels, lesion_boxes(sample, names), mask)
    sizes = [share * np.array(pixels.shape[1::-1]) for share in _SHARES_OF_A_MISSING_LESION]
    random, frames = np.random.default_rng(int(sample.digest[:8], 16)), []
    for frame in crops(whole, params.view, sizes, random, params.jitter, params.replay):
        placement = Placement.of(frame.pixels, params.image_size, "letterbox")
        mask = None if frame.mask is None else placement.draw(frame.mask)
        frames.append(Frame(placement.draw(frame.pixels), placement.to_input(frame.boxes), mask))
    return frames


def extract_features(
    params: StepParams, backbone: Weights | None, views: Sequence[tuple[Sample, int]]
) -> list[np.ndarray]:
    @lru_cache(maxsize=1)
    def pictures(sample: Sample) -> list[np.ndarray]:
        return [frame.pixels for frame in placed_frames(sample, [label for _, label in sample.marks], params)]

    drawn = (
        draw_view(pictures(sample)[number % len(pictures(sample))], sample.digest, number, params.augment)
        for sample, number in views
    )
    return features_of(open_backbone(backbone, params.image_size), drawn)
