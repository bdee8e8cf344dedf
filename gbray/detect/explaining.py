"""A detection as a score that can be explained."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from gbray.detect import vendor
from gbray.detect.network import score_cells
from gbray.detect.views import Placement
from gbray.evaluation.calibration import Calibration
from gbray.explain import ExplainOptions, Explanation
from gbray.explain.gradcam import class_maps, tapped
from gbray.explain.regions import Subject, explain
from gbray.tasks.outputs import Boxes, Detection
from gbray.training.device import as_input, stack_images

_MOST_DETECTIONS = 10
_SAME_BOX_IOU = 0.5
_BELOW_THRESHOLD = "This box is the best one below the threshold, so it is no detection."


def explain_detections(
    network: Any, placement: Placement, image: np.ndarray, output: Boxes, options: ExplainOptions
) -> list[Explanation]:
    """With a `label`, that class is explained at each detection's place."""
    shown = output.detections[:_MOST_DETECTIONS]
    explanations = []
    for found in shown or _best_unshown(output, options.label):
        label = options.label or found.label
        kind = output.classes.names.index(label)
        subject = _subject(network, placement, image, found.box, label, kind, output.calibration)
        one = explain(subject, options)
        explanations.append(replace(one, box=found.box, remarks=one.remarks + (() if shown else (_BELOW_THRESHOLD,))))
    return explanations


def _best_unshown(output: Boxes, label: str | None) -> Sequence[Detection]:
    boxes = output.as_detections(output.values)
    return ([box for box in boxes if box.label == label] or boxes)[:1]


def _subject(
    network: Any,
    placement: Placement,
    image: np.ndarray,
    box: list[float],
    label: str,
    kind: int,
    calibration: Calibration,
) -> Subject:
    picture, device = placement.scale(image), next(network.parameters()).device
    target = torch.tensor(placement.to_input(np.array([box])), dtype=torch.float32, device=device)

    def support(pictures: list[np.ndarray]) -> Tensor:
        """(n, cells): each cell's score for the class, less where its box has left the detection."""
        cells = score_cells(network, as_input(stack_images([placement.pad(one) for one in pictures], device)))
        boxes = vendor.xywh2xyxy(cells[:, :4].detach().mT)
        overlaps = vendor.box_iou(target, boxes.flatten(0, 1)).view(len(cells), -1)
        return cells[:, 4 + kind] * (overlaps / _SAME_BOX_IOU).clamp(max=1)

    def log_odds(pictures: list[np.ndarray]) -> np.ndarray:
        with torch.no_grad():
            raw = support(pictures).amax(1).double().logit(1e-6).cpu().numpy()
        return calibration.slope * raw + calibration.intercept

    def grad_cam() -> np.ndarray:
        with tapped(network.model[-1], inputs=True) as features:
            levels = class_maps(support([picture]).sum(), features, pooled=False)
        side = placement.side
        # A coarse level's cell covers more pixels, which share its weight.
        return placement.unpad(np.sum([cv2.resize(level * level.size, (side, side)) for level in levels], 0))

    return Subject(label, picture, (0, 0, placement.width, placement.height), log_odds, grad_cam)
