"""A small convolutional network on patches, with voting."""

from typing import ClassVar

import numpy as np
import torch
from torch import nn

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import VotingClassifier
from gbray.mil.methods.kernels import in_blocks
from gbray.mil.methods.networks import restore, seeded, train

BATCH_PATCHES = 64
WEIGHT_DECAY = 0.05


class VotingCNN(VotingClassifier):
    """Three convolutions trained from scratch for `steps` batches of 64 flipped patches.

    Bags are uint8 of shape (patches, 64, 64, 3). The first convolution has `channels` outputs, the others twice that.
    """

    takes_pixels: ClassVar[bool] = True

    def __init__(
        self, channels: int = 16, steps: int = 300, learning_rate: float = 0.005, random_state: int | None = 0
    ) -> None:
        self.channels = channels
        self.steps = steps
        self.learning_rate = learning_rate
        self.random_state = random_state

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        targets = torch.tensor(bags.spread(positive), dtype=torch.float32)

        def next_loss() -> torch.Tensor:
            batch = torch.randint(len(targets), (BATCH_PATCHES,))
            flips = [axis for axis in (2, 3) if torch.rand(()) < 0.5]
            logits = network(_as_tensor(bags.instances[batch.numpy()]).flip(flips))
            return nn.functional.binary_cross_entropy_with_logits(logits, targets[batch])

        with seeded(self.random_state):
            network = self._network()
            self.weights_ = train(network, next_loss, self.steps, self.learning_rate, WEIGHT_DECAY)

    def _network(self) -> nn.Module:
        narrow, wide = self.channels, 2 * self.channels
        layers: list[nn.Module] = []
        for inputs, outputs, size, stride in ((3, narrow, 4, 4), (narrow, wide, 3, 2), (wide, wide, 3, 2)):
            layers += [
                nn.Conv2d(inputs, outputs, size, stride, size % 2, bias=False),
                nn.BatchNorm2d(outputs),
                nn.ReLU(),
            ]
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(wide, 1), nn.Flatten(0))

    def _describe(self, instances: np.ndarray) -> np.ndarray:
        network = restore(self._network, self.weights_)
        return in_blocks(lambda patches: network(_as_tensor(patches)).numpy(), instances)


def _as_tensor(patches: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(patches).permute(0, 3, 1, 2).to(torch.float32, copy=True).sub_(128).div_(64)
