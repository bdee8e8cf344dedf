"""A detector as it is exported.

A traced tensor has one size for all images. So each member gives `MOST_BOXES` rows, and an unused one scores 0.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchvision.ops import nms

from gbray.detect import vendor
from gbray.detect.network import LEAST_SCORE, MOST_BOXES, NMS_IOU, best_boxes, voted
from gbray.detect.predictor import Detector
from gbray.evaluation.detection import SAME_LESION_IOU
from gbray.tasks.graph import Graph, Preparation
from gbray.tasks.graph_maps import Placed, mean_on_image

_CLASSES_APART = 7680
"""Pixels by which Ultralytics shifts each class's boxes, so that they suppress no other's."""


class DetectorGraph(Graph):
    def preparation(self, member: Detector) -> Preparation:
        return Preparation(member.settings.resize, member.settings.image_size, member.settings.colour)

    def joined(self, batches: Sequence[Tensor], size: Tensor) -> tuple[Tensor, ...]:
        boxes, outlining = [], []
        for member, batch, share in zip(self.members, batches, self.shares, strict=True):
            cells, maps = member.cells_and_maps(batch)
            place = Placed.of(size, self.preparation(member))
            boxes.append(_on_image(_member_boxes(member, cells[0]), place, size))
            if maps is not None:
                outlining.append((maps[0], place, share))
        rows = boxes[0] if len(boxes) == 1 else fused(torch.stack(boxes), self.shares)
        raw = rows[:, 4:5]
        scores = self.calibrated(torch.cat([1 - raw, raw], 1), 1)[:, 1:]
        found = torch.cat([rows[:, :4], scores, rows[:, 5:]], 1)[raw[:, 0] > 0]
        return (found, mean_on_image(*zip(*outlining, strict=True))) if outlining else (found,)

    @property
    def outputs(self) -> dict[str, str]:
        outputs = {
            "boxes": "Boxes at any score, best first, as rows of x0, y0, x1, y1 in the image's pixels, the calibrated "
            "score and the class's number. Boxes of several classes that overlap with an IoU above 0.5 are one lesion, "
            "which is a detection if their scores add up to the threshold, or to 0.5 without one."
        }
        if any(member.settings.outlines for member in self.members):
            outputs["lesion_map"] = (
                "Probabilities of a lesion of any class, which cover the image at a lower resolution. "
                "A box's outline goes around the largest part of it that reaches half of the peak in that box."
            )
        return outputs


def _member_boxes(member: Detector, cells: Tensor) -> Tensor:
    """What `best_boxes` gives."""
    if isinstance(member.network, vendor.RTDETRDetectionModel):
        return _filled_up(best_boxes(member.network, cells))
    corners, classes = vendor.xywh2xyxy(cells[:4].T), len(cells) - 4
    kinds = torch.arange(classes, device=cells.device).float()[:, None].expand(-1, len(corners))
    rows = torch.cat([corners.repeat(classes, 1), cells[4:].reshape(-1, 1), kinds.reshape(-1, 1)], 1)
    # The faint ones become one and the same box, of which one is left.
    rows = torch.where(rows[:, 4:5] > LEAST_SCORE, rows, rows.new_tensor([-2, -2, -1, -1, 0, 0]))
    boxes = _filled_up(rows[nms(rows[:, :4] + rows[:, 5:] * _CLASSES_APART, rows[:, 4], NMS_IOU)])
    return voted(boxes, cells) if member.settings.refine else boxes


def _filled_up(rows: Tensor) -> Tensor:
    return torch.cat([rows, rows.new_zeros(MOST_BOXES, 6)])[torch.arange(MOST_BOXES, device=rows.device)]


def _on_image(rows: Tensor, place: Placed, size: Tensor) -> Tensor:
    """What `Placement.to_source` gives."""
    corners = (rows[:, :4] - place.offset.repeat(2)) * (size / place.scaled).repeat(2)
    corners = torch.minimum(corners.clamp(min=0), size.repeat(2).float())
    is_inside = (corners[:, 2:] - corners[:, :2]).amin(1, keepdim=True) > 0
    return torch.cat([corners, rows[:, 4:5] * is_inside, rows[:, 5:]], 1)


def fused(members: Tensor, shares: Sequence[float]) -> Tensor:
    """What `fuse_boxes` gives, from (members, boxes, 6) rows, each member's best first. The shares add up to 1."""
    count, rows = len(members), members.flatten(0, 1)
    numbers = torch.arange(len(rows), device=rows.device)
    agrees = (vendor.box_iou(rows[:, :4], rows[:, :4]) > SAME_LESION_IOU) & (rows[:, 5:] == rows[:, 5])
    agrees = agrees | (numbers[:, None] == numbers)

    def any_is_free(free_scores: Tensor, leaders: Tensor) -> Tensor:
        return free_scores.max() > 0

    def join_to_best(free_scores: Tensor, leaders: Tensor) -> tuple[Tensor, Tensor]:
        leader = free_scores.argmax(0, keepdim=True)
        offered = (agrees[leader][0] & (free_scores > 0)).view(count, -1)
        first_of_each = (offered & (offered.float().cumsum(1) < 2)).flatten()
        return torch.where(first_of_each, 0, free_scores), torch.where(first_of_each, leader, leaders)

    _, leaders = torch.while_loop(any_is_free, join_to_best, (rows[:, 4].clone(), numbers.clone()))
    votes = (members[..., 4] * rows.new_tensor(shares)[:, None]).flatten()
    groups = (numbers[:, None] == leaders) * votes
    scores = groups.sum(1, keepdim=True)
    joined = torch.cat([groups @ rows[:, :4] / scores.clamp(min=1e-30), scores.clamp(max=1), rows[:, 5:]], 1)
    return joined[scores[:, 0].topk(len(rows)).indices]
