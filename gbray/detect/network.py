"""Detection networks: Ultralytics' own, and a YOLO head on a timm backbone."""

import copy
import math
from types import SimpleNamespace
from typing import Any, Self

import torch
from pydantic import model_validator
from torch import Tensor, nn
from torch.nn import functional

from gbray.core.errors import InputError
from gbray.core.options import Options
from gbray.detect import vendor

_STRIDES = (8, 16, 32)
_NECK_WIDTH = 64
NMS_IOU = 0.5
MOST_BOXES = 100
LEAST_SCORE = 0.001
_ADVICE = "Choose a CNN, or set params.freeze=all."
LOSS_GAINS = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5)


class Architecture(Options):
    backbone: str | None = None
    """A timm name."""
    layers: dict[str, Any] | None = None
    """The content of an Ultralytics model YAML."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.backbone is None) == (self.layers is None):
            raise ValueError("a network has either a backbone or layers.")
        if self.backbone and ":" in self.backbone:
            raise ValueError("a backbone is a plain timm name.")
        return self


class Head(vendor.Detect):
    # Ultralytics sets this on the base class with each YAML that it parses.
    legacy = False

    def bias_init(self) -> None:
        """Start with boxes a few cells wide. Ultralytics starts at 15 cells, which a short run is slow to unlearn."""
        branches: Any = zip(self.cv2, self.cv3, strict=True)
        for boxes, scores in branches:
            cells = torch.arange(self.reg_max)
            boxes[-1].bias.data[:] = (-(cells - 2).abs() * 0.7).repeat(4)
            scores[-1].bias.data[:] = -4.6


class _Pyramid(nn.Module):
    """A top-down feature pyramid on a timm backbone."""

    backbone: Any

    def __init__(self, name: str) -> None:
        import timm

        super().__init__()
        try:
            backbone: Any = timm.create_model(name, features_only=True)
            reductions = backbone.feature_info.reduction()
            self.levels = [reductions.index(stride) for stride in _STRIDES]
        except (RuntimeError, ValueError):
            raise InputError(f"params.model: {name} has no feature maps at strides 8, 16 and 32. {_ADVICE}") from None
        if getattr(backbone, "output_fmt", "NCHW") != "NCHW":
            raise InputError(f"params.model: {name} is built for one input size. {_ADVICE}")
        for statistic in ("mean", "std"):
            values = torch.tensor(backbone.pretrained_cfg[statistic]).view(1, 3, 1, 1)
            self.register_buffer(statistic, values)
        self.backbone, channels = backbone, backbone.feature_info.channels()
        self.narrow = nn.ModuleList(vendor.Conv(channels[level], _NECK_WIDTH, 1) for level in self.levels)
        self.blend = nn.ModuleList(vendor.Conv(_NECK_WIDTH, _NECK_WIDTH, 3) for _ in self.levels)

    def forward(self, images: Tensor) -> list[Tensor]:
        features = self.backbone((images - self.get_buffer("mean")) / self.get_buffer("std"))
        maps: list[Tensor] = []
        for level, narrow, blend in zip(self.levels[::-1], self.narrow[::-1], self.blend[::-1], strict=True):
            merged = narrow(features[level])
            if maps:
                merged = merged + functional.interpolate(maps[0], size=merged.shape[2:])
            maps.insert(0, blend(merged))
        return maps


class BackboneDetector(vendor.DetectionModel):
    """Answers to all that Ultralytics asks of a detection model."""

    def __init__(self, backbone: str, classes: int) -> None:
        nn.Module.__init__(self)
        head = Head(classes, ch=(_NECK_WIDTH,) * len(_STRIDES))
        head.stride = self.stride = torch.tensor(_STRIDES, dtype=torch.float32)
        head.bias_init()
        self.model = nn.Sequential(_Pyramid(backbone), head)
        self.yaml = {"nc": classes, "channels": 3}

    def predict(self, images: Tensor, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        return self.model(images)


def build_network(architecture: Architecture, classes: int) -> Any:
    """A network with random weights that takes (n, 3, height, width) values of 0 to 1."""
    if architecture.backbone:
        network: Any = BackboneDetector(architecture.backbone, classes)
    else:
        layers: Any = copy.deepcopy(architecture.layers)
        for _, _, module, arguments in layers["backbone"] + layers["head"]:
            if module == "TorchVision":
                # It would download weights on every build, though they are among the stored arrays.
                arguments[2:3] = [None]
        kind = vendor.RTDETRDetectionModel if _is_transformer(layers) else vendor.DetectionModel
        network = kind(layers, nc=classes, verbose=False)
    network.nc, network.args = classes, LOSS_GAINS
    return network


def freeze(network: Any, blocks: int) -> None:
    """Stop learning in the first blocks: a backbone's stages down to each halving of size, or a YAML's layers."""
    if not blocks:
        return
    if isinstance(network, BackboneDetector):
        backbone: Any = network.model[0].backbone
        ends = [info["module"] for info in backbone.feature_info.info]
        names = [name for name, _ in backbone.named_modules()]
        end = ends[min(blocks, len(ends)) - 1]
        end = end if end in names else end.replace(".", "_")
        last = max(index for index, name in enumerate(names) if name == end or name.startswith(end + "."))
        frozen = [tensor for module in list(backbone.modules())[: last + 1] for tensor in module.parameters(False)]
    else:
        frozen = list(network.model[: min(blocks, len(network.model) - 1)].parameters())
    for tensor in frozen:
        tensor.requires_grad_(False)


def detection_loss(network: Any, images: Tensor, targets: Tensor) -> Tensor:
    """The network's own loss, as a mean over the images.

    `targets` is (n, boxes, 5): x0, y0, x1, y1 as shares of the side, and a class that is -1 in unused rows.
    """
    if isinstance(network, vendor.RTDETRDetectionModel):
        return network.loss(_as_batch(images, targets))[0]
    return yolo_loss(network, network(images), images, targets)


def yolo_loss(network: Any, outputs: Any, images: Tensor, targets: Tensor) -> Tensor:
    with torch.autocast(images.device.type, enabled=False):
        return network.loss(_as_batch(images, targets), _in_float32(outputs))[0].sum() / len(images)


def _as_batch(images: Tensor, targets: Tensor) -> dict[str, Tensor]:
    used = targets[..., 4] >= 0
    rows = targets[used].to(images.device)
    batch = {"img": images, "batch_idx": used.nonzero()[:, 0].to(images.device), "cls": rows[:, 4]}
    return batch | {"bboxes": vendor.xyxy2xywh(rows[:, :4])}


def find_boxes(network: Any, images: Tensor) -> list[Tensor]:
    """For each image, rows of x0, y0, x1, y1 in input pixels, score and class, best first."""
    return [best_boxes(network, cells) for cells in score_cells(network, images)]


def with_mirror(network: Any, images: Tensor, cells: Tensor) -> Tensor:
    """Each cell of a YOLO head averages what it said of the image with what it says of the mirror image."""
    if isinstance(network, vendor.RTDETRDetectionModel):
        return cells
    side = images.shape[-1]
    widths = [math.ceil(side / stride) for stride in network.model[-1].stride.tolist()]
    levels = score_cells(network, images.flip(3)).split([width**2 for width in widths], 2)
    back = [level.unflatten(2, (width, width)).flip(3).flatten(2) for level, width in zip(levels, widths, strict=True)]
    mirrored = torch.cat(back, 2)
    mirrored[:, 0] = side - mirrored[:, 0]
    return (cells + mirrored) / 2


def best_boxes(network: Any, cells: Tensor, vote: bool = False) -> Tensor:
    """Of one image's cells."""
    if isinstance(network, vendor.RTDETRDetectionModel):
        scores, kinds = cells[4:].max(0)
        return torch.column_stack([vendor.xywh2xyxy(cells[:4].T), scores, kinds])[:MOST_BOXES]
    # The time limit would drop images on a busy machine.
    (boxes,) = vendor.non_max_suppression(
        cells[None].clone(), LEAST_SCORE, NMS_IOU, multi_label=True, max_det=MOST_BOXES, max_time_img=1e9
    )
    return voted(boxes, cells) if vote else boxes


def voted(boxes: Tensor, cells: Tensor) -> Tensor:
    """Each box moves to the mean of those that it suppressed, by their scores."""
    corners = vendor.xywh2xyxy(cells[:4].T)
    votes = (vendor.box_iou(boxes[:, :4], corners) > NMS_IOU) * cells[4:].amax(0)
    return torch.cat([votes @ corners / votes.sum(1, keepdim=True).clamp(min=1e-9), boxes[:, 4:]], 1)


def score_cells(network: Any, images: Tensor) -> Tensor:
    """(n, 4 + classes, cells): each cell's box, or a transformer's query's, as centre and size, and its scores."""
    return read_cells(network, images)[0]


def read_cells(network: Any, images: Tensor) -> tuple[Tensor, Tensor | None]:
    """What `score_cells` gives, and the finest feature map that a YOLO head read."""
    classes = network.nc
    if isinstance(network, vendor.RTDETRDetectionModel):
        found = _queries(network, images)
        scores = functional.one_hot(found[..., 5].long(), classes) * found[..., 4:5]
        return torch.cat([found[..., :4], scores], 2).mT, None
    head = network.model[-1]
    # In training mode the head alone skips decoding, which is too coarse in bfloat16.
    head.training = True
    outputs = _in_float32(network(images))
    head.training = False
    outputs = outputs.get("one2many", outputs)
    with torch.autocast(images.device.type, enabled=False):
        return head._inference(outputs), outputs["feats"][0]


def _queries(network: Any, images: Tensor) -> Tensor:
    """(n, queries, 6), best first: each box as centre and size in pixels, its score and its class."""
    found = network(images)[0].float()
    return torch.cat([found[..., :4] * images.shape[-1], found[..., 4:]], 2)


def _is_transformer(layers: dict[str, Any]) -> bool:
    return layers["head"][-1][2] == "RTDETRDecoder"


def _in_float32(outputs: Any) -> Any:
    if isinstance(outputs, dict):
        return {name: _in_float32(value) for name, value in outputs.items()}
    return [_in_float32(value) for value in outputs] if isinstance(outputs, list) else outputs.float()
