"""What the compiled loops take for granted, since they check no bounds."""

import numpy as np

from gbray.core.errors import InputError


def check_patches(patches: np.ndarray) -> None:
    if not isinstance(patches, np.ndarray):
        raise InputError(f"Patches must be one uint8 array of shape (n, side, side, 3), not {type(patches).__name__}.")
    if patches.dtype != np.uint8 or patches.ndim != 4 or patches.shape[3] != 3:
        raise InputError(f"Patches must be uint8 RGB of shape (n, side, side, 3), not {patches.dtype} {patches.shape}.")
    height, width = patches.shape[1:3]
    # The edge histogram needs a 4 x 4 grid of cells that each hold whole 2 x 2 blocks.
    if height != width or width < 16 or width % 8:
        raise InputError(
            f"Patches must be square, with a side of 16 pixels or more that is a multiple of 8, not {width} x {height}."
        )
