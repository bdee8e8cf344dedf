"""k-means, for the colour palette and for the mixture's start."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits


def k_means(points: np.ndarray, clusters: int, steps: int, seed: int | None) -> KMeans:
    """Fitted in at most `steps` steps. Repeated points may leave clusters empty."""
    # Threads add up their sums in the order that they end, so with several the last digits vary from run to run.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return KMeans(clusters, n_init=1, max_iter=steps, random_state=seed).fit(points)
