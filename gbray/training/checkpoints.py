"""What a stage keeps between epochs, so that another attempt can go on from there."""

import io
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from gbray.training import workers
from gbray.training.monitor import Monitor

Part = nn.Module | torch.optim.Optimizer | torch.optim.lr_scheduler.LRScheduler


def offer(monitor: Monitor, parts: Sequence[Part], notes: dict[str, Any]) -> None:
    if monitor.wants_checkpoint():
        save(monitor, parts, notes)


def save(monitor: Monitor, parts: Sequence[Part], notes: dict[str, Any], ends_rung: bool = False) -> None:
    buffer = io.BytesIO()
    torch.save({"notes": notes, "parts": [part.state_dict() for part in parts]}, buffer)
    monitor.save_checkpoint(buffer.getvalue(), ends_rung)


def resume(monitor: Monitor, parts: Sequence[Part]) -> dict[str, Any]:
    """Put the last checkpoint into `parts`, and give its notes. Empty when there is none."""
    saved = workers.leaders(monitor.load_checkpoint())
    if not saved:
        return {}
    state = torch.load(io.BytesIO(saved), "cpu", weights_only=True)
    for part, values in zip(parts, state["parts"], strict=True):
        part.load_state_dict(values)
    return state["notes"]
