"""One factory from a name to a classifier: the paper's CNN, or any of timm's or torchvision's."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import timm
import torch
import torchvision
from pydantic import Field
from torch import Tensor, nn

from gbray.classify.paper_cnn import PaperCNN
from gbray.classify.params import PAPER_CNN
from gbray.core.errors import InputError, suggest
from gbray.core.options import Options
from gbray.training.weights import (
    cannot_download,
    check_fit,
    check_timm_name,
    make_timm,
    read_state,
    timm_weights,
    to_arrays,
)

_INCEPTIONS = ("googlenet", "inception_v3")
_LUMA = (0.299, 0.587, 0.114)


class Architecture(Options):
    library: Literal["paper", "timm", "torchvision"]
    name: str = Field(pattern=r"^[\w.-]+$")


class Classifier(nn.Module):
    """Takes (n, 1 or 3, side, side) values of 0 to 1, and gives a logit for each class.

    For two classes the network has one output, the log-odds of the second, as in the paper.
    """

    def __init__(self, architecture: Architecture, classes: int, head: str, image_size: int) -> None:
        super().__init__()
        self.is_grey = architecture.library == "paper"
        outputs = 1 if classes == 2 else classes
        mean: Sequence[float]
        std: Sequence[float]
        self.body: Any
        if architecture.library == "paper":
            self.body, mean, std = PaperCNN(outputs, head, image_size), (0.0,), (1.0,)
        elif architecture.library == "timm":
            self.body = _timm_network(architecture.name, outputs, image_size)
            mean, std = self.body.pretrained_cfg["mean"], self.body.pretrained_cfg["std"]
        else:
            self.body = _torchvision_network(architecture.name, outputs, image_size)
            mean, std = _torchvision_normalisation(architecture.name)
        self.register_buffer("mean", torch.tensor(mean).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(1, -1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        if self.is_grey and images.shape[1] == 3:
            images = (images * images.new_tensor(_LUMA).view(1, 3, 1, 1)).sum(1, keepdim=True)
        images = (images - self.get_buffer("mean")) / self.get_buffer("std")
        logits = self.body(images.contiguous(memory_format=torch.channels_last)).float()
        return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits


def find_architecture(model: str) -> Architecture:
    """A bare name is timm's if timm has it, else torchvision's. `timm/NAME` and `torchvision/NAME` say which."""
    if model == PAPER_CNN:
        return Architecture(library="paper", name=model)
    library, _, name = model.rpartition("/")
    in_torchvision = torchvision.models.list_models(torchvision.models)
    if library in ("", "timm") and timm.is_model(name) and ":" not in name:
        check_timm_name(name)
        return Architecture(library="timm", name=name)
    if library in ("", "torchvision") and name.lower() in in_torchvision:
        return Architecture(library="torchvision", name=name.lower())
    known = [PAPER_CNN, *timm.list_models(), *in_torchvision]
    raise InputError(f"params.model: there is no network '{model}'. {suggest(name, known)}")


def check_input_size(architecture: Architecture, head: str, image_size: int) -> None:
    """Runs the network on shapes alone, which takes no memory."""
    try:
        with torch.device("meta"):
            Classifier(architecture, 2, head, image_size).eval()(torch.zeros(2, 3, image_size, image_size))
    except NotImplementedError:
        return
    except (RuntimeError, AssertionError) as error:
        if "meta tensor" not in str(error):
            raise InputError(f"params.image_size: {architecture.name} cannot take {image_size} px: {error}") from None


def initial_arrays(architecture: Architecture, weights: str) -> dict[str, np.ndarray]:
    if weights == "none" or (weights == "pretrained" and architecture.library == "paper"):
        return {}
    if architecture.library == "timm":
        arrays = timm_weights(architecture.name, weights)
    else:
        arrays = _torchvision_weights(architecture.name) if weights == "pretrained" else read_state(weights)
    # torchvision's DenseNet files spell 'norm1' as 'norm.1'.
    arrays = {re.sub(r"(denselayer\d+\.(?:norm|conv))\.", r"\1", name): array for name, array in arrays.items()}
    arrays = {name.removeprefix("body."): array for name, array in arrays.items()}
    if weights != "pretrained":
        with torch.device("meta"):
            check_fit(Classifier(architecture, 2, "pool", 224).body, arrays, weights)
    return {f"body.{name}": array for name, array in arrays.items()}


def _timm_network(name: str, outputs: int, image_size: int) -> nn.Module:
    network = make_timm(name, outputs, image_size)
    last = network.get_classifier()
    if isinstance(last, nn.Linear):
        # timm scales some heads' random weights by the number of outputs, which makes them huge for one.
        nn.init.normal_(last.weight, std=0.01)
    return network


def _torchvision_network(name: str, outputs: int, image_size: int) -> nn.Module:
    options: dict[str, Any] = {"aux_logits": False, "init_weights": True} if name in _INCEPTIONS else {}
    options |= {"image_size": image_size} if name.startswith("vit_") else {}
    network = torchvision.models.get_model(name, weights=None, num_classes=outputs, **options)
    if name.startswith("squeezenet"):
        # Its last ReLU would keep a single logit from ever being negative.
        network.classifier[2] = nn.Identity()
    return network


def _torchvision_normalisation(name: str) -> tuple[Sequence[float], Sequence[float]]:
    """The mean and standard deviation that the pretrained weights expect."""
    if name in _INCEPTIONS:
        # Their transforms give ImageNet's, which torchvision's pretrained networks then turn into these.
        return (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
    transforms = torchvision.models.get_model_weights(name).DEFAULT.transforms()
    return transforms.mean, transforms.std


def _torchvision_weights(name: str) -> dict[str, np.ndarray]:
    weights = torchvision.models.get_model_weights(name).DEFAULT
    try:
        return to_arrays(weights.get_state_dict(progress=False, check_hash=True, weights_only=True))
    except OSError as error:
        raise cannot_download(weights.url, error) from None
