"""A whole model as one torch module of plain tensor operations, which is what an export traces."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gbray.evaluation.calibration import SMALLEST, Calibration
from gbray.tasks.ensemble import Ensemble
from gbray.tasks.frozen import BackboneReader
from gbray.training.device import as_input, best_device

SIZE = "size"
_SIZE_IN_WORDS = "The width and height in pixels of the image that the pictures were made from, after any crop."
_EXAMPLE_SIZE = (640, 480)


class Preparation(NamedTuple):
    """How an image becomes a network's square picture."""

    method: str
    """`letterbox`, `native` or `stretch`."""
    image_size: int
    colour: bool
    crop: bool = False
    """To the region of interest."""
    equalize: str = "none"

    def in_words(self) -> str:
        side, steps = self.image_size, list[str]()
        if self.crop:
            steps.append("cut to the box around the region of interest")
        if not self.colour:
            steps.append("made grey")
        if self.method == "stretch":
            steps.append("scaled so that its values span 0 to 255")
            if self.equalize != "none":
                steps.append(f"equalised ({self.equalize})")
            steps.append(f"resized to {side} x {side}")
        else:
            if self.method == "letterbox":
                steps.append(f"resized so that its long side is {side}")
            steps.append("centred on a black square")
        return f"RGB rows, columns and channels of the image, {', then '.join(steps)}."


class Graph(nn.Module, ABC):
    """From one image's pictures to the model's calibrated output. Members that see the same picture share an input."""

    takes_size = True

    def __init__(self, ensemble: Ensemble, calibration: Calibration) -> None:
        super().__init__()
        self.members: list[Any] = list(ensemble.members)
        self.shares, self.calibration = ensemble.shares, calibration
        preparations = dict.fromkeys(map(self.preparation, self.members))
        self.pictures = {f"picture_{number}": one for number, one in enumerate(preparations)}
        # Tracing finds weights among a module's children.
        backbones = [member.backbone.network for member in self.members if isinstance(member, BackboneReader)]
        self.networks = nn.ModuleList([*dict.fromkeys(backbones), *(member.network for member in self.members)])

    @abstractmethod
    def preparation(self, member: Any) -> Preparation: ...

    @abstractmethod
    def joined(self, batches: Sequence[Tensor], size: Any) -> tuple[Tensor, ...]:
        """The outputs, from each member's batch of one picture, or of its backbone's features."""

    @property
    @abstractmethod
    def outputs(self) -> dict[str, str]:
        """What each holds, by its name."""

    @property
    def inputs(self) -> dict[str, str]:
        pictures = {name: preparation.in_words() for name, preparation in self.pictures.items()}
        return pictures | ({SIZE: _SIZE_IN_WORDS} if self.takes_size else {})

    def example(self) -> tuple[Tensor, ...]:
        given = [torch.zeros(one.image_size, one.image_size, 3, dtype=torch.uint8) for one in self.pictures.values()]
        if self.takes_size:
            given.append(torch.tensor(_EXAMPLE_SIZE))
        return tuple(tensor.to(best_device()) for tensor in given)

    def forward(self, *given: Tensor) -> tuple[Tensor, ...]:
        named = dict(zip(self.inputs, given, strict=True))
        pictures = {preparation: named[name] for name, preparation in self.pictures.items()}
        batches: dict[Hashable, Tensor] = {}
        for member in self.members:
            if member.input_key not in batches:
                batches[member.input_key] = _batch_for(member, pictures[self.preparation(member)])
        return self.joined([batches[member.input_key] for member in self.members], named.get(SIZE))

    def calibrated(self, raw: Tensor, positive: int) -> Tensor:
        """What `Calibration.probabilities` gives."""
        is_positive = torch.arange(raw.shape[1], device=raw.device) == positive
        logits = self.calibration.slope * raw.clamp(min=SMALLEST).log() + self.calibration.intercept * is_positive
        return logits.softmax(1)


def weighted_mean(values: Sequence[Tensor], shares: Sequence[float]) -> Tensor:
    return torch.stack([value * (share / sum(shares)) for value, share in zip(values, shares, strict=True)]).sum(0)


def _batch_for(member: Any, picture: Tensor) -> Tensor:
    images = as_input(picture[None].permute(0, 3, 1, 2).float())
    if isinstance(member, BackboneReader):
        return member.backbone.features(images).float().permute(0, 3, 1, 2)
    return images
