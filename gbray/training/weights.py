"""Moving weights between networks and arrays, and finding pretrained ones."""

import math
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from gbray.core.errors import InputError, suggest
from gbray.training.device import place
from gbray.training.linear import speed_up_linear


def to_arrays(state: Mapping[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {
        name: (tensor.float() if tensor.is_floating_point() else tensor).detach().cpu().numpy().copy(order="C")
        for name, tensor in state.items()
    }


def to_tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def for_predicting(network: Any, arrays: Mapping[str, np.ndarray], device: torch.device) -> Any:
    """The network with all of these arrays, frozen and on the device."""
    network.load_state_dict(to_tensors(arrays))
    place(network.eval().requires_grad_(False), device)
    if device.type == "cpu":
        speed_up_linear(network)
    return network


def load_matching(network: nn.Module, arrays: Mapping[str, np.ndarray]) -> None:
    """Load the arrays that fit by name and shape. The rest, such as a new head, keep their random values."""
    own = network.state_dict()
    positions = [name for name in arrays if name.endswith(("pos_embed", "pos_embedding")) and name in own]
    arrays = {**arrays} | {name: _resampled(arrays[name], own[name].shape[1]) for name in positions}
    fitting = {name: array for name, array in arrays.items() if name in own and own[name].shape == array.shape}
    network.load_state_dict(to_tensors(fitting), strict=False)


def _resampled(embedding: np.ndarray, tokens: int) -> np.ndarray:
    """A ViT's position embedding for another input size."""
    from timm.layers import resample_abs_pos_embed

    if embedding.ndim != 3 or embedding.shape[1] == tokens:
        return embedding
    prefix = embedding.shape[1] - math.isqrt(embedding.shape[1]) ** 2
    side = math.isqrt(tokens - prefix)
    return resample_abs_pos_embed(torch.tensor(embedding).float(), [side, side], num_prefix_tokens=prefix).numpy()


def check_fit(network: nn.Module, arrays: Mapping[str, np.ndarray], source: str) -> None:
    """Refuse another network's weights, which would otherwise leave this one random without a word."""
    own = dict(network.named_parameters())
    fitting = sum(name in arrays and arrays[name].shape == tensor.shape for name, tensor in own.items())
    if fitting < 0.75 * len(own):
        raise InputError(f"{source} fits only {fitting} of the network's {len(own)} tensors. Is it for another model?")


def existing_file(path: str) -> Path:
    if not Path(path).is_file():
        raise InputError(f"The file {path} does not exist.")
    return Path(path)


def read_state(path: str) -> dict[str, np.ndarray]:
    """A safetensors file, or a torch file that holds tensors alone."""
    file = existing_file(path)
    try:
        state: Any = load_file(file) if file.suffix == ".safetensors" else torch.load(file, "cpu", weights_only=True)
        return to_arrays(state.get("state_dict", state))
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, AttributeError):
        raise InputError(f"{path} is not a safetensors file or a plain torch state dict.") from None


def check_timm_name(name: str) -> None:
    import timm

    if ":" in name or not timm.is_model(name):
        raise InputError(f"params: there is no network '{name}'. {suggest(name, timm.list_models())}")
    if "." in name and name not in timm.list_pretrained():
        raise InputError(f"params: there are no weights '{name}'. {suggest(name, timm.list_pretrained())}")


def make_timm(name: str, outputs: int, image_size: int) -> Any:
    """With random weights. No outputs gives the pooled features."""
    import timm

    config = timm.models.get_pretrained_cfg(name)
    sized: dict[str, Any] = {"img_size": image_size} if config and config.fixed_input_size else {}
    return timm.create_model(name, num_classes=outputs, **sized)


def timm_weights(name: str, weights: str) -> dict[str, np.ndarray]:
    """`weights` is `pretrained`, `none` or a file. The hub is asked only for a file that is not cached yet."""
    import timm
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if weights != "pretrained":
        return {} if weights == "none" else read_state(weights)
    config = timm.models.get_pretrained_cfg(name)
    if config is None or not config.hf_hub_id:
        raise InputError(f"timm has no pretrained {name}. Set params.weights to a file, or to none.")
    path = try_to_load_from_cache(config.hf_hub_id, "model.safetensors")
    if not isinstance(path, str):
        try:
            path = hf_hub_download(config.hf_hub_id, "model.safetensors", etag_timeout=10)
        except Exception as error:
            raise cannot_download(f"model.safetensors of huggingface.co/{config.hf_hub_id}", error) from None
    return read_state(path)


def whole_timm_weights(name: str, weights: str) -> tuple[Any, dict[str, np.ndarray]]:
    """The network without its classifier, and all of its arrays. Random ones are drawn once, here, for all workers."""
    import timm

    given = timm_weights(name, weights)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = timm.create_model(name, num_classes=0)
    if weights != "none":
        check_fit(network, given, weights)
    load_matching(network, given)
    return network, to_arrays(network.state_dict())


def cannot_download(what: str, error: Exception) -> InputError:
    return InputError(
        f"Cannot download {what} ({type(error).__name__}). Fetch it on another machine and set "
        "params.model=NAME params.weights=FILE, or start from random weights with params.weights=none."
    )
