"""A stage's images, scaled once, in whichever place they fit."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from gbray.data.pixels.spool import Spool
from gbray.training.device import stack_images

_MOST_HOST_BYTES = 2**28
_MOST_GPU_SHARE = 0.25
_COPIED_TOGETHER = 64


class ImageStack:
    """Square uint8 images of one size. They stay on the device if they fit, and else each batch is read from disk."""

    def __init__(self, images: Iterable[np.ndarray], device: torch.device) -> None:
        spool = Spool()
        self._parts = [(spool.add(image.tobytes()), image.shape) for image in images]
        self.device, self.side = device, self._parts[0][1][0]
        self.channels = 3 if any(len(shape) == 3 for _, shape in self._parts) else 1
        self._held: Tensor | None = None
        if len(self) * self.channels * self.side**2 <= _room(device):
            held = torch.empty(len(self), self.side, self.side, self.channels, dtype=torch.uint8, device=device)
            for rows, batch in zip(held.split(_COPIED_TOGETHER), self.batches(_COPIED_TOGETHER), strict=True):
                rows.copy_(batch.permute(0, 2, 3, 1))
            self._held = held.permute(0, 3, 1, 2)

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, indices: Tensor) -> Tensor:
        """(n, channels, side, side), on the device."""
        if self._held is not None:
            return self._held[indices]
        parts = (self._parts[index] for index in indices.tolist())
        images = [np.frombuffer(bytes(content), np.uint8).reshape(shape) for content, shape in parts]
        return stack_images(images, self.device).expand(-1, self.channels, -1, -1)

    def batches(self, size: int) -> Iterator[Tensor]:
        return (self[indices] for indices in torch.arange(len(self)).split(size))


def _room(device: torch.device) -> float:
    return _MOST_GPU_SHARE * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else _MOST_HOST_BYTES
