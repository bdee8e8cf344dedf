"""What the tasks' heads on a frozen backbone share: the backbone, its features, and predicting from them."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import islice
from threading import Condition

import cv2
import numpy as np
import torch
from cachetools import LRUCache, cached
from torch import Tensor

from gbray.core.errors import InputError
from gbray.core.options import parse
from gbray.tasks.networks import NetworkPredictor, Sight
from gbray.tasks.predictor import Predictor
from gbray.tasks.trainer import Origin
from gbray.tasks.weights import Weights
from gbray.training.device import stack_images
from gbray.training.frozen.backbone import Backbone, BackboneSettings, load_backbone
from gbray.training.frozen.neck import FeatureMap

_VIEWS_DRAWN_TOGETHER = 32


@cached(
    LRUCache(2), key=lambda weights, size, exact=False: (weights and weights.key, size, exact), condition=Condition()
)
def open_backbone(weights: Weights | None, image_size: int, exact: bool = False) -> Backbone:
    """A worker keeps it for its next stage of features. Threads that ask at once wait for one."""
    if weights is None:
        raise InputError("this model lacks its backbone")
    return Backbone(parse(BackboneSettings, weights.settings, "backbone"), weights.arrays, image_size, exact)


def initial_backbone(origin: Origin) -> Weights:
    """A head with nothing learned yet."""
    return Weights({}, backbone=Weights(*load_backbone(origin.model.removeprefix("timm/"), origin.weights)))


def features_of(backbone: Backbone, views: Iterable[Tensor]) -> list[np.ndarray]:
    """Of pictures from `draw_view`, which are never all in memory."""
    views, features = iter(views), list[np.ndarray]()
    while batch := list(islice(views, _VIEWS_DRAWN_TOGETHER)):
        features += list(backbone(torch.cat(batch)))
    return features


def check_freeze(initial: Weights, is_frozen: bool) -> None:
    if is_frozen != (initial.backbone is not None):
        kind = "a head on a frozen backbone" if initial.backbone else "a whole network"
        raise InputError(f"params.freeze: the model of params.init is {kind}, and stays one. Leave freeze out.")


class BackboneReader(Predictor):
    """A head that reads a frozen backbone's features."""

    reads_stored_features = True

    def read_from(self, weights: Weights, shape: FeatureMap | None, image_size: int) -> FeatureMap:
        if shape is None:
            raise InputError("this model has a backbone, but its settings are not those of a head")
        self.backbone_weights, self.image_size = weights.backbone, image_size
        return shape

    @cached_property
    def backbone(self) -> Backbone:
        """bfloat16 would move a probability by several thousandths, so that it depended on the machine."""
        return open_backbone(self.backbone_weights, self.image_size, exact=True)

    def embed(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(self.backbone(stack_images(list(inputs), self.backbone.device)))


class FrozenPredictor(BackboneReader, NetworkPredictor):
    def sketcher(self, sight: Sight) -> Callable[[np.ndarray], np.ndarray]:
        """A covered cell takes the features that it has in a blank picture, so LIME needs no pass of the backbone."""
        pictures = [sight.pad(sight.picture), sight.covered(np.ones(sight.picture.shape[:2], bool))]
        plain, blank = np.array(self.embed(pictures), np.float32)
        change = blank - plain

        def sketch(mask: np.ndarray) -> np.ndarray:
            padded = sight.pad(mask.view(np.uint8)).astype(np.float32)
            return plain + cv2.resize(padded, plain.shape[:2], interpolation=cv2.INTER_AREA)[..., None] * change

        return sketch
