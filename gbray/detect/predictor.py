"""A trained detector."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import cv2
import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from gbray.core.errors import InputError
from gbray.core.options import Options, parse
from gbray.data.pixels.images import as_grey
from gbray.data.pixels.viewport import Viewport
from gbray.detect import vendor
from gbray.detect.network import Architecture, best_boxes, build_network, read_cells, score_cells, with_mirror
from gbray.detect.outlines import branch_for
from gbray.evaluation.detection import SAME_LESION_IOU
from gbray.explain.gradcam import class_maps, tapped
from gbray.tasks.classes import Classes
from gbray.tasks.networks import NetworkPredictor, Sight
from gbray.tasks.outputs import Boxes, Target
from gbray.tasks.outputs.maps import rounded
from gbray.tasks.weights import Weights
from gbray.training.device import as_input, best_device, stack_images
from gbray.training.frozen.neck import FeatureMap
from gbray.training.placement import Placement
from gbray.training.weights import for_predicting

Scored = tuple[Tensor, np.ndarray | None]
"""An image's cells, and its map of lesions."""


class Settings(Options):
    architecture: Architecture | None = None
    """Of a whole network."""
    feature_map: FeatureMap | None = None
    """Of a head on a frozen backbone."""
    image_size: int = Field(ge=32, le=4096)
    resize: Literal["letterbox", "native"]
    refine: bool
    colour: bool = True
    outlines: bool = False


class Detector(NetworkPredictor):
    reads_regions = False

    def __init__(self, classes: Classes, weights: Weights) -> None:
        settings = self.settings = parse(Settings, weights.settings, "settings")
        self.classes, self.device = classes, best_device()
        self.network = for_predicting(self._build(weights), weights.arrays, self.device)
        self.draws_outlines = settings.outlines
        self.input_key = settings.image_size, settings.resize, settings.colour, settings.refine, weights.source

    def sight(self, image: np.ndarray, region: np.ndarray | None) -> Sight:
        placement = self._placement(image)
        picture = placement.scale(image if self.settings.colour else as_grey(image))
        return Sight(picture, (0, 0, placement.width, placement.height), placement.pad)

    def forward(self, embedded: Sequence[np.ndarray]) -> list[Scored]:
        """Images at their native scale may differ in size, and each size is a batch."""
        by_side, scored = defaultdict(list), dict[int, Scored]()
        for index, picture in enumerate(embedded):
            by_side[len(picture)].append(index)
        for indices in by_side.values():
            batch = self._as_batch([embedded[index] for index in indices])
            scored.update(zip(indices, self._score(batch), strict=True))
        return [scored[index] for index in range(len(embedded))]

    def postprocess(self, result: Scored, image: np.ndarray) -> Boxes:
        (cells, maps), placement = result, self._placement(image)
        boxes = placement.to_source(best_boxes(self.network, cells, vote=self.settings.refine).cpu().double().numpy())
        lesion_map = None if maps is None else rounded(placement.to_source_maps(maps))
        return Boxes(self.classes, boxes, viewport=Viewport.whole(image.shape), lesion_map=lesion_map)

    @torch.no_grad()
    def support(self, embedded: Sequence[np.ndarray], image: np.ndarray, target: Target) -> np.ndarray:
        return self._cell_support(embedded, image, target).amax(1).double().logit(1e-6).cpu().numpy()

    def map_of(self, sight: Sight, embedded: np.ndarray, image: np.ndarray, target: Target) -> np.ndarray:
        with tapped(self.network.model[-1], inputs=True) as features:
            levels = class_maps(self._cell_support([embedded], image, target).sum(), features, pooled=False)
        placement = self._placement(image)
        # A coarse level's cell covers more pixels, which share its weight.
        return placement.unpad(np.sum([cv2.resize(level * level.size, (placement.side,) * 2) for level in levels], 0))

    def cells_and_maps(self, batch: Tensor) -> tuple[Tensor, Tensor | None]:
        """What `score_cells` gives, and any (n, 1, cells, cells) maps of lesions on the square input."""
        cells, features = read_cells(self.network, batch)
        if self.settings.refine and self.settings.architecture:
            cells = with_mirror(self.network, batch, cells)
        return cells, self.network.masks(features).sigmoid() if self.settings.outlines else None

    @torch.no_grad()
    def _score(self, batch: Tensor) -> Iterator[Scored]:
        cells, maps = self.cells_and_maps(batch)
        return zip(cells, [None] * len(batch) if maps is None else maps.cpu().numpy(), strict=True)

    def _cell_support(self, embedded: Sequence[np.ndarray], image: np.ndarray, target: Target) -> Tensor:
        """(n, cells): each cell's score for the class, less where its box has left the detection."""
        wanted = self._placement(image).to_input(np.array([target.box]))
        cells = score_cells(self.network, self._as_batch(embedded))
        boxes = vendor.xywh2xyxy(cells[:, :4].detach().mT)
        overlaps = vendor.box_iou(cells.new_tensor(wanted), boxes.flatten(0, 1)).view(len(cells), -1)
        return cells[:, 4 + self.classes.names.index(target.label)] * (overlaps / SAME_LESION_IOU).clamp(max=1)

    def _build(self, weights: Weights) -> Any:
        if self.settings.architecture is None:
            raise InputError("this model lacks its backbone")
        network = build_network(self.settings.architecture, len(self.classes.names))
        if self.settings.outlines:
            network.masks = branch_for(network)
        return network

    def _as_batch(self, embedded: Sequence[np.ndarray]) -> Tensor:
        return as_input(stack_images(list(embedded), self.device))

    def _placement(self, image: np.ndarray) -> Placement:
        return Placement.of(image, self.settings.image_size, self.settings.resize)
