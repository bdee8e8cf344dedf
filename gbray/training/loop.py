"""The training loop: schedule, mixed precision, weight averaging, early stopping and checkpoints."""

import copy
import math
import time
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import ChainedScheduler, CosineAnnealingLR, LinearLR, LRScheduler
from torch.optim.swa_utils import get_ema_multi_avg_fn

from gbray.training import checkpoints, workers
from gbray.training.depthwise import speed_up_depthwise
from gbray.training.device import mixed_precision, place
from gbray.training.monitor import Monitor, PausedError
from gbray.training.pace import Pace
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
    """Train, and leave the network in eval mode with the kept epoch's weights. Without validation that is the last."""
    place(network, objective.device)
    speed_up_depthwise(network)
    speed_up_pointwise(network)
    optimizer = make_optimizer(network, params)
    batches = _batch_count(objective.size, params.batch_size)
    schedule = _make_schedule(optimizer, params, batches)
    averaged, best = copy.deepcopy(network) if params.average_weights else network, copy.deepcopy(network)
    moving = _moving_tensors(averaged), _moving_tensors(network)
    parts: list[checkpoints.Part] = [network, averaged, best, optimizer, schedule]
    history = History(**checkpoints.resume(monitor, parts))
    loss = workers.in_parallel(_Loss(network, objective, params.precision))
    epoch, end = len(history.curves), min(monitor.pause_after or stop_after or params.epochs, params.epochs)
    pace, keeps_last = Pace(monitor, objective.size), params.keep == "last" and not params.patience
    while epoch < end and not (params.patience and len(history.curves) - history.best_epoch >= params.patience):
        started, generator, steps = time.perf_counter(), seed_epoch(seed, epoch), []
        _set_training(network)
        earlier_steps = len(history.curves) * batches
        for done, indices in enumerate(even_batches(objective.size, params.batch_size, generator), earlier_steps):
            monitor.step()
            steps.append(_update(loss, optimizer, objective.draw(indices, generator, epoch)))
            schedule.step()
            if params.average_weights:
                # The average spans about the last tenth of the steps so far, whatever the run's length.
                get_ema_multi_avg_fn(1 - 9 / (10 + done))(*moving, done)
            pace.step(len(indices))
            if pace.must_stop():
                end = epoch + 1
                break
        point = {f"train_{name}": workers.mean(torch.stack([step[name] for step in steps])) for name in steps[0]}
        if not math.isfinite(point["train_loss"]):
            raise FloatingPointError(f"the loss is not finite in epoch {epoch + 1}; lower the learning rate")
        with torch.no_grad(), mixed_precision(objective.device, params.precision):
            scores = workers.leaders(objective.validate(averaged.eval()))
        if not scores or scores["fitness"] > history.best_fitness or keeps_last:
            history.best_epoch, history.best_fitness = len(history.curves) + 1, scores.get("fitness", -math.inf)
            best.load_state_dict(averaged.state_dict())
        point |= {name if name == "fitness" else f"val_{name}": value for name, value in scores.items()}
        history.curves.append(point | {"epoch_seconds": time.perf_counter() - started})
        epoch += 1
        monitor.report(epoch / params.epochs, history.curves[-1])
        skipped = pace.epochs_to_skip(end - epoch) if epoch < end else 0
        for _ in range(skipped * batches):
            schedule.step()
        epoch += skipped
        if not monitor.is_hurried:
            checkpoints.offer(monitor, parts, vars(history))
    if monitor.pause_after:
        checkpoints.save(monitor, parts, vars(history), ends_rung=True)
        raise PausedError(history.curves)
    network.load_state_dict(best.state_dict())
    network.eval()
    return history


def even_batches(size: int, batch_size: int, generator: torch.Generator) -> tuple[Tensor, ...]:
    """Shuffled indices in batches of nearly equal size, which leaves no last batch of one for batch norm."""
    return torch.randperm(size, generator=generator).tensor_split(_batch_count(size, batch_size))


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


class _Loss(nn.Module):
    """The loss as a module's forward pass, which is what torch can spread over workers."""

    def __init__(self, network: nn.Module, objective: Objective, precision: str) -> None:
        super().__init__()
        self.network, self.objective, self.precision = network, objective, precision

    def forward(self, batch: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        (inputs, targets), weight = workers.own_share(batch)
        with mixed_precision(self.objective.device, self.precision):
            return {name: value * weight for name, value in self.objective.loss(self.network, inputs, targets).items()}


def _update(loss: nn.Module, optimizer: torch.optim.Optimizer, batch: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
    figures = loss(batch)
    optimizer.zero_grad()
    figures["loss"].backward()
    learned = [tensor for group in optimizer.param_groups for tensor in group["params"]]
    nn.utils.clip_grad_norm_(learned, _LARGEST_GRADIENT_NORM, foreach=True)
    optimizer.step()
    return {name: value.detach().float() for name, value in figures.items()}


def _batch_count(size: int, batch_size: int) -> int:
    return max(1, min(math.ceil(size / batch_size), size // 2))


def _make_schedule(optimizer: torch.optim.Optimizer, params: LoopParams, steps_an_epoch: int) -> LRScheduler:
    """The warm-up scales the falling rate."""
    steps, warmup = steps_an_epoch * params.epochs, round(steps_an_epoch * min(params.warmup_epochs, params.epochs / 2))
    rising = LinearLR(optimizer, 1 / max(warmup, 1), total_iters=max(warmup - 1, 1))
    if params.schedule == "constant":
        return rising
    if params.schedule == "linear":
        return ChainedScheduler([rising, LinearLR(optimizer, 1, _FINAL_LR_SHARE, steps)])
    return ChainedScheduler([rising, CosineAnnealingLR(optimizer, steps, params.lr * _FINAL_LR_SHARE)])


def _moving_tensors(network: nn.Module) -> list[Tensor]:
    """Listed once, where torch's AveragedModel would walk the network in every step."""
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
