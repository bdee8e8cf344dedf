"""Patch embeddings from a timm network."""

from collections.abc import Mapping

import numpy as np
import torch

from gbray.core.errors import InputError
from gbray.training.device import as_input, best_device, place
from gbray.training.weights import check_timm_name, load_matching, make_timm, whole_timm_weights

_BATCH = 64


class Embedder:
    def __init__(self, name: str, patch_size: int, arrays: Mapping[str, np.ndarray]) -> None:
        check_timm_name(name)
        self.device, self.network = best_device(), make_timm(name, 0, patch_size).eval()
        load_matching(self.network, arrays)
        place(self.network, self.device)
        config = self.network.pretrained_cfg
        self.mean, self.std = (torch.tensor(config[key], device=self.device).view(3, 1, 1) for key in ("mean", "std"))

    @torch.inference_mode()
    def __call__(self, patches: np.ndarray) -> np.ndarray:
        """float32 (n, width) from uint8 (n, side, side, 3)."""
        batches = torch.from_numpy(patches).to(self.device).permute(0, 3, 1, 2).split(_BATCH)
        return torch.cat([self.network((as_input(batch) - self.mean) / self.std) for batch in batches]).cpu().numpy()


def embedder_arrays(name: str, weights: str) -> dict[str, np.ndarray]:
    check_timm_name(name)
    return whole_timm_weights(name, weights)[1]


def check_patch_size(name: str, patch_size: int, arrays: Mapping[str, np.ndarray]) -> None:
    """Two networks built from the arrays differ if any of their tensors stayed random at this size."""
    patch = np.arange(patch_size**2 * 3).astype(np.uint8).reshape(1, patch_size, patch_size, 3)
    try:
        first, second = (Embedder(name, patch_size, arrays)(patch) for _ in range(2))
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"params.patch_size: {name} cannot take {patch_size} px: {error}") from None
    if not np.allclose(first, second, atol=1e-5):
        raise InputError(f"params.patch_size: the weights of {name} do not fit patches of {patch_size} px.")
