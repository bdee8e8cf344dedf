"""Whether something other than the anatomy predicts the label."""

import numpy as np

from gbray.data.dataset import Dataset, Problem


def measure_traits(pixels: np.ndarray) -> dict[str, tuple[float, ...]]:
    return {}


def find_shortcuts(dataset: Dataset) -> list[Problem]:
    return []
