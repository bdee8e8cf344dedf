"""Augmentation of whole batches on the device.

Random numbers are drawn on the CPU, so that a seed gives the same batches on any device and on every worker.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from gbray.training.params import Augment


def uniform(generator: torch.Generator, *shape: int) -> Tensor:
    """Values of -1 to 1."""
    return torch.rand(shape, generator=generator) * 2 - 1


def random_views(count: int, augment: Augment, generator: torch.Generator) -> Tensor:
    """(count, 2, 3) affine maps from an image to a random view of it, both with coordinates of -1 to 1."""
    zoom = 1 + augment.scale * uniform(generator, count)
    stretch = (1 + augment.stretch) ** uniform(generator, count)
    mirror = torch.where(torch.rand(count, generator=generator) < augment.flip, -1.0, 1.0)
    angle = math.radians(augment.rotate) * uniform(generator, count)
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(count, 2, 2)
    linear = turn * torch.stack([zoom * stretch * mirror, zoom / stretch], 1)[:, None]
    return torch.cat([linear, 2 * augment.translate * uniform(generator, count, 2, 1)], 2)


def warp(images: Tensor, views: Tensor, side: int) -> Tensor:
    """Float (n, channels, side, side), black where the view leaves the image."""
    inverse = torch.linalg.inv(views[:, :, :2])
    back = torch.cat([inverse, -inverse @ views[:, :, 2:]], 2).to(images.device)
    steps = (torch.arange(side, device=images.device) * 2 + 1) / side - 1
    columns = back[:, None, None, :, 0] * steps[:, None] + back[:, None, None, :, 2]
    grid = columns + back[:, None, None, :, 1] * steps[:, None, None]
    return functional.grid_sample(images.float(), grid, align_corners=False)


def recolour(images: Tensor, augment: Augment, generator: torch.Generator) -> Tensor:
    """Random gain, contrast, saturation and hue of float images of 0 to 255. Black padding stays black."""
    gain, power, saturation, hue = uniform(generator, 4, len(images), 1, 1).to(images.device)
    if augment.gamma:
        images = (images / 255).pow_((1 + augment.gamma) ** power[..., None]).mul_(255)
    gain = 1 + augment.brightness * gain
    if images.shape[1] == 1 or not (augment.saturation or augment.hue):
        return (images * gain[..., None]).clamp_(0, 255)
    to_grey = images.new_full((3, 3), 1 / 3)
    about_grey = images.new_tensor([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
    angle = 2 * math.pi * augment.hue * hue
    colour = angle.cos() * (torch.eye(3, device=images.device) - to_grey) + angle.sin() * about_grey
    mix = gain * (to_grey + (1 + augment.saturation * saturation) * colour)
    return (mix @ images.flatten(2)).view(images.shape).clamp_(0, 255)
