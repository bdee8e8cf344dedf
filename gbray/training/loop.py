"""The training loop: schedule, mixed precision, weight averaging, early stopping and checkpoints."""

import copy
import math
import time
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor, nn

from gbray.tasks.contract import Monitor
from gbray.training import checkpoints, workers
from gbray.training.depthwise import speed_up_depthwise
from gbray.training.device import mixed_precision, place
from gbray.training.params import LoopParams
from gbray.training.pointwise import speed_up_pointwise

_FINAL_LR_SHARE = 0.01
_LARGEST_GRADIENT_NORM = 10.0


class Objective(Protocol):
    """What a task gives the loop."""

    device: torch.device
    size: int
    """The number of examples in an epoch."""

    def draw(self, indices: Tensor, generator: torch.Generator, epoch: int) -> tuple[Tensor, Tensor]:
        """Augmented inputs and their targets, one row an example."""

    def loss(self, network: nn.Module, inputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """`loss`, to minimise, and any other figure to plot, each as a mean over the rows."""

    def validate(self, network: nn.Module) -> dict[str, float]:
        """Figures to plot, with `fitness` to choose the best epoch by. Empty without validation data."""


@dataclass
class History:
    """How training went."""

    curves: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    best_fitness: float = -math.inf


def train(
    network: nn.Module,
    objective: Objective,
    params: LoopParams,
    seed: int,
    monitor: Monitor,
    stop_after: int | None = None,
) -> History:
    """Train, and leave the network in eval mode with its best epoch's weights, or its last without validation."""
    place(network, objective.device)
    speed_up_depthwise(network)
    speed_up_pointwise(network)
    optimizer = make_optimizer(network, params)
    averaged = copy.deepcopy(network) if params.average_weights else network
    moving = [_moving_tensors(network), _moving_tensors(averaged)]
    best = copy.deepcopy(averaged)
    parts: list[checkpoints.Part] = [network, averaged, best, optimizer]
    history = History(**checkpoints.resume(monitor, parts))
    for epoch in range(len(history.curves), min(stop_after or params.epochs, params.epochs)):
        if params.patience and epoch - history.best_epoch >= params.patience:
            break
        started = time.perf_counter()
        generator = seed_epoch(seed, epoch)
        totals: dict[str, Tensor] = {}
        _set_training(network)
        batches = even_batches(objective.size, params.batch_size, generator)
        steps = len(batches)
        for step, indices in enumerate(batches):
            done = epoch * steps + step
            for group in optimizer.param_groups:
                group["lr"] = params.lr * _lr_share(done, steps, params)
            figures = _update(network, optimizer, objective, objective.draw(indices, generator, epoch), params)
            totals = {name: totals.get(name, 0) + value / steps for name, value in figures.items()}
            if params.average_weights:
                # The average spans about the last tenth of the steps so far, whatever the run's length.
                torch._foreach_lerp_(moving[1], moving[0], 9 / (10 + done))
        workers.add_up(list(totals.values()))
        for module in dict.fromkeys((network, averaged)):
            workers.add_up([buffer for buffer in module.buffers() if buffer.is_floating_point()], mean=True)
        if not totals["loss"].isfinite():
            raise FloatingPointError(f"the loss is not finite in epoch {epoch + 1}; lower the learning rate")
        with torch.no_grad(), mixed_precision(objective.device, params.precision):
            scores = workers.leaders(objective.validate(averaged.eval()))
        fitness = scores.pop("fitness", -math.inf)
        if fitness > history.best_fitness or not scores:
            history.best_epoch, history.best_fitness = epoch + 1, fitness
            best.load_state_dict(averaged.state_dict())
        point = {f"train_{name}": float(value) for name, value in totals.items()}
        point |= {f"val_{name}": value for name, value in scores.items()}
        history.curves.append(point | {"epoch_seconds": time.perf_counter() - started})
        monitor.report((epoch + 1) / params.epochs, history.curves[-1])
        checkpoints.offer(monitor, parts, vars(history))
    network.load_state_dict(best.state_dict())
    network.eval()
    return history


def even_batches(size: int, batch_size: int, generator: torch.Generator) -> tuple[Tensor, ...]:
    """Shuffled indices in batches of nearly equal size, which leaves no last batch of one for batch norm."""
    count = max(1, min(math.ceil(size / batch_size), size // 2))
    return torch.randperm(size, generator=generator).tensor_split(count)


def seed_epoch(seed: int, epoch: int) -> torch.Generator:
    """Each epoch has randomness of its own, so a resumed run continues exactly as the whole one would."""
    epoch_seed = (seed * 1_000_003 + epoch) % 2**32
    torch.manual_seed(epoch_seed + 2**31)
    return torch.Generator().manual_seed(epoch_seed)


def make_optimizer(network: nn.Module, params: LoopParams) -> torch.optim.Optimizer:
    learned = [tensor for tensor in network.parameters() if tensor.requires_grad]
    groups = [
        {"params": [tensor for tensor in learned if tensor.ndim > 1], "weight_decay": params.weight_decay},
        {"params": [tensor for tensor in learned if tensor.ndim <= 1], "weight_decay": 0.0},
    ]
    if params.optimizer == "sgd":
        return torch.optim.SGD(groups, params.lr, momentum=params.momentum, nesterov=True, foreach=True)
    if params.optimizer == "rmsprop":
        return torch.optim.RMSprop(groups, params.lr, momentum=params.momentum, foreach=True)
    adam = torch.optim.AdamW if params.optimizer == "adamw" else torch.optim.Adam
    return adam(groups, params.lr, betas=(params.momentum, 0.999), fused=True)


def _set_training(network: nn.Module) -> None:
    """A frozen batch norm keeps its statistics too."""
    network.train()
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d) and module.affine and not module.weight.requires_grad:
            module.eval()


def _update(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    objective: Objective,
    batch: tuple[Tensor, Tensor],
    params: LoopParams,
) -> dict[str, Tensor]:
    (inputs, targets), weight = workers.own_share(batch)
    with mixed_precision(objective.device, params.precision):
        figures = {name: value * weight for name, value in objective.loss(network, inputs, targets).items()}
    optimizer.zero_grad()
    figures["loss"].backward()
    learned = [tensor for group in optimizer.param_groups for tensor in group["params"]]
    workers.add_up([tensor.grad for tensor in learned if tensor.grad is not None])
    nn.utils.clip_grad_norm_(learned, _LARGEST_GRADIENT_NORM, foreach=True)
    optimizer.step()
    return {name: value.detach().float() for name, value in figures.items()}


def _lr_share(done: int, steps: int, params: LoopParams) -> float:
    progress = done / (steps * params.epochs)
    falling = {"cosine": (1 + math.cos(math.pi * progress)) / 2, "linear": 1 - progress, "constant": 1.0}
    warmup = steps * min(params.warmup_epochs, params.epochs / 2)
    return min(1, (done + 1) / max(warmup, 1)) * (_FINAL_LR_SHARE + (1 - _FINAL_LR_SHARE) * falling[params.schedule])


def _moving_tensors(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
