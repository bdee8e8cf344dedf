"""A trained segmenter."""

from collections.abc import Sequence

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from gbray.core.errors import InputError
from gbray.core.options import Options, parse
from gbray.data.pixels.viewport import Viewport
from gbray.explain import ExplainOptions, Explanation
from gbray.segment.explaining import explain_uncertainty
from gbray.segment.network import EncoderDecoder, MaskHead
from gbray.tasks.classes import Classes
from gbray.tasks.ensemble import Ensemble
from gbray.tasks.frozen import BackboneReader
from gbray.tasks.outputs import Masks
from gbray.tasks.outputs.maps import rounded
from gbray.tasks.predictor import Predictor
from gbray.tasks.weights import Weights
from gbray.training.device import as_input, best_device, stack_images
from gbray.training.frozen.backbone import BackboneSettings
from gbray.training.frozen.neck import FeatureMap
from gbray.training.frozen.views import stack_features
from gbray.training.masks import placed_picture
from gbray.training.placement import Placement
from gbray.training.weights import for_predicting


class Settings(Options):
    encoder: BackboneSettings | None = None
    """Of a whole network."""
    feature_map: FeatureMap | None = None
    """Of a head on a frozen backbone."""
    image_size: int = Field(ge=32, le=2048)
    colour: bool
    mirrors: bool = False
    """Whether it also predicts from the mirror image."""


class Segmenter(Predictor):
    reads_regions = False
    draws_outlines = True

    def __init__(self, classes: Classes, weights: Weights) -> None:
        settings = self.settings = parse(Settings, weights.settings, "settings")
        self.classes, self.device = classes, best_device()
        self.network = for_predicting(self._build(weights), weights.arrays, self.device)
        self.input_key = settings.image_size, settings.colour, weights.source

    def preprocess(self, image: np.ndarray, region: np.ndarray | None) -> np.ndarray:
        return placed_picture(image, self.settings.image_size, self.settings.colour)

    @torch.no_grad()
    def forward(self, embedded: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(self.maps(self._as_batch(embedded)).cpu().numpy())

    def postprocess(self, result: np.ndarray, image: np.ndarray) -> Masks:
        maps = Placement.of(image, self.settings.image_size).to_source_maps(result)
        return Masks(self.classes, rounded(maps), viewport=Viewport.whole(image.shape))

    def explain(
        self, image: np.ndarray, region: np.ndarray | None, output: Masks, options: ExplainOptions, whole: Ensemble
    ) -> list[Explanation]:
        return [explain_uncertainty(output, options.label)]

    def maps(self, batch: Tensor) -> Tensor:
        """(n, classes, cells, cells) probabilities on the square input."""
        plain = self.network(batch).sigmoid()
        return (plain + self.network(batch.flip(3)).sigmoid().flip(3)) / 2 if self.settings.mirrors else plain

    def _as_batch(self, embedded: Sequence[np.ndarray]) -> Tensor:
        return as_input(stack_images(list(embedded), self.device))

    def _build(self, weights: Weights) -> nn.Module:
        if self.settings.encoder is None:
            raise InputError("this model lacks its backbone")
        return EncoderDecoder(self.settings.encoder, self.settings.image_size, len(self.classes.names))


class FrozenSegmenter(BackboneReader, Segmenter):
    def _as_batch(self, embedded: Sequence[np.ndarray]) -> Tensor:
        return stack_features(embedded, self.device)

    def _build(self, weights: Weights) -> nn.Module:
        shape = self.read_from(weights, self.settings.feature_map, self.settings.image_size)
        return MaskHead(shape.channels, len(self.classes.names))
