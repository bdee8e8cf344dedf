"""What a model says of one image: labels, boxes or masks. Each type can store, calibrate, average and draw itself."""

from gbray.tasks.outputs.base import Output, Target
from gbray.tasks.outputs.boxes import Boxes, Detection, draw_box
from gbray.tasks.outputs.labels import Labels, Ungraded
from gbray.tasks.outputs.masks import Masks
from gbray.tasks.outputs.regions import NO_REGION, Region

__all__ = ["NO_REGION", "Boxes", "Detection", "Labels", "Masks", "Output", "Region", "Target", "Ungraded", "draw_box"]
