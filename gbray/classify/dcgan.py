"""The paper's modified DCGAN: transposed convolutions, batch norm, LeakyReLU 0.2 in both networks, tanh output."""

import math
import time
from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from gbray.classify.params import GanParams
from gbray.training.device import mixed_precision, place
from gbray.training.loop import even_batches, seed_epoch

NOISE = 100
_REAL_TARGET = 0.9
"""Below 1, so that the discriminator cannot grow so sure that the generator stops learning."""


def make_generator(params: GanParams, channels: int) -> nn.Sequential:
    """From (n, NOISE, 1, 1) to images of -1 to 1."""
    widths = _widths(params)[::-1]
    network = nn.Sequential(nn.ConvTranspose2d(NOISE, widths[0], 4, bias=False))
    for before, after in pairwise([*widths, channels]):
        network.extend([nn.BatchNorm2d(before), nn.LeakyReLU(0.2, True), nn.ConvTranspose2d(before, after, 4, 2, 1)])
    return _initialised(network.append(nn.Tanh()))


def make_discriminator(params: GanParams, channels: int) -> nn.Sequential:
    widths = _widths(params)
    network = nn.Sequential(nn.Conv2d(channels, widths[0], 4, 2, 1), nn.LeakyReLU(0.2, True))
    for before, after in pairwise(widths):
        network.extend([nn.Conv2d(before, after, 4, 2, 1, bias=False), nn.BatchNorm2d(after), nn.LeakyReLU(0.2, True)])
    return _initialised(network.extend([nn.Flatten(), nn.Linear(widths[-1] * 16, 1)]))


class Gan:
    """A generator, with all else that changes as it trains."""

    def __init__(self, generator: nn.Module, params: GanParams, channels: int, device: torch.device) -> None:
        self.networks = generator, make_discriminator(params, channels)
        for network in self.networks:
            place(network, device)
        self.optimizers = [
            torch.optim.Adam(network.parameters(), params.lr, betas=(0.5, 0.999), fused=True)
            if params.optimizer == "adam"
            else torch.optim.SGD(network.parameters(), params.lr, 0.9)
            for network in self.networks
        ]


def train_gan(gan: Gan, images: Tensor, params: GanParams, seed: int, done: int = 0) -> Iterator[dict[str, float]]:
    """Train on one class's uint8 images (n, channels, side, side), yielding the losses of each epoch after `done`."""
    device, (generator, discriminator), optimizers = images.device, gan.networks, gan.optimizers

    def judged_as(pictures: Tensor, target: float) -> Tensor:
        with mixed_precision(device, "auto"):
            logits = discriminator(pictures).float()
        return functional.binary_cross_entropy_with_logits(logits, torch.full_like(logits, target))

    for epoch in range(done, params.epochs):
        started, random = time.perf_counter(), seed_epoch(seed, epoch)
        batches = even_batches(len(images), params.batch_size, random)
        totals = torch.zeros(2, device=device)
        for indices in batches:
            with mixed_precision(device, "auto"):
                fake = generator(torch.randn(len(indices), NOISE, 1, 1, generator=random).to(device))
            caught = judged_as(images[indices] / 127.5 - 1, _REAL_TARGET) + judged_as(fake.detach(), 0)
            _step(optimizers[1], caught)
            discriminator.requires_grad_(False)
            fooled = judged_as(fake, 1)
            _step(optimizers[0], fooled)
            discriminator.requires_grad_(True)
            totals += torch.stack([fooled, caught]).detach() / len(batches)
        if not totals.isfinite().all():
            raise FloatingPointError(f"the GAN's loss is not finite in epoch {epoch + 1}; lower params.gan.lr")
        losses = dict(zip(("train_generator_loss", "train_discriminator_loss"), totals.tolist(), strict=True))
        yield losses | {"epoch_seconds": time.perf_counter() - started}


@torch.no_grad()
def generate(generator: nn.Module, count: int, seed: int) -> Tensor:
    """uint8 (count, channels, side, side), on the CPU."""
    noise = torch.randn(count, NOISE, 1, 1, generator=torch.Generator().manual_seed(seed))
    device = next(generator.parameters()).device
    images = torch.cat([generator.eval()(batch.to(device)).cpu() for batch in noise.split(64)])
    return ((images + 1) * 127.5).round().to(torch.uint8)


def _step(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def _widths(params: GanParams) -> list[int]:
    return [params.width * min(2**level, 8) for level in range(int(math.log2(params.image_size)) - 2)]


def _initialised(network: nn.Sequential) -> nn.Sequential:
    for tensor in network.parameters():
        if tensor.ndim > 1:
            nn.init.normal_(tensor, std=0.02)
    return network
