"""A variational Bayesian Gaussian mixture: Bishop, "Pattern Recognition and Machine Learning", section 10.2.

In many dimensions nearly all responsibilities are zero. Skipping those, and components that have emptied, makes
full covariances affordable: with scikit-learn's BayesianGaussianMixture, the grid search takes 3.6 times as long.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import strmm
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.special import digamma, softmax

from gbray.mil.clustering import k_means
from gbray.mil.methods.kernels import total_variance

K_MEANS_STEPS = 10
MAX_ROUNDS = 20
SETTLED = 0.01  # the share of all responsibility that may still move in the last round
NEGLIGIBLE = 1e-4


class Mixture(NamedTuple):
    """Components with log-density `offset - |whitener (x - mean)|² / 2`.

    A whitener is a lower triangular matrix, or a vector for a diagonal covariance.
    """

    means: np.ndarray
    whiteners: np.ndarray
    offsets: np.ndarray

    def responsibilities(self, points: np.ndarray) -> np.ndarray:
        """Shape (points, components); rows sum to one."""
        distances = np.empty((len(self.means), len(points)))
        whitened = np.empty_like(points, order="C")
        for component, (mean, whitener) in enumerate(zip(self.means, self.whiteners, strict=True)):
            np.subtract(points, mean, out=whitened)
            if whitener.ndim == 1:
                whitened *= whitener
            else:
                whitened = strmm(1.0, whitener.T, whitened.T, trans_a=True, overwrite_b=True).T
            distances[component] = np.einsum("ij,ij->i", whitened, whitened)
        return softmax(self.offsets - distances.T / 2, axis=1)


def fit_mixture(points: np.ndarray, components: int, covariance: str, least_weight: float, seed: int | None) -> Mixture:
    """Fit from a k-means start, and keep the components whose weight is at least `least_weight`."""
    centre = points.mean(axis=0)
    centred = points - centre
    ridge = 1e-4 * total_variance(points) / points.shape[1]
    prior = _scatter(centred, covariance) / len(points)
    prior += ridge * (np.eye(len(prior)) if covariance == "full" else 1)
    clusters = k_means(centred, min(components, len(points)), K_MEANS_STEPS, seed)
    shares = np.eye(components, dtype=np.float32)[clusters.labels_]
    for _ in range(MAX_ROUNDS):
        shares = shares[:, shares.sum(axis=0) > NEGLIGIBLE * len(shares)]
        parts = [_posterior(centred, share, prior, covariance, 1 / components) for share in shares.T]
        mixture = Mixture(*(np.array(part) for part in zip(*parts, strict=True)))
        previous = shares
        shares = mixture.responsibilities(centred)
        if np.abs(shares - previous).sum() / 2 < SETTLED * len(points):
            break
    weights = shares.mean(axis=0)
    kept = weights >= min(least_weight, weights.max())
    return Mixture(mixture.means[kept] + centre, mixture.whiteners[kept], mixture.offsets[kept])


def _scatter(rows: np.ndarray, covariance: str) -> np.ndarray:
    rows = rows.astype(np.float64)
    return rows.T @ rows if covariance == "full" else np.einsum("ij,ij->j", rows, rows)


def _posterior(
    points: np.ndarray, shares: np.ndarray, prior: np.ndarray, covariance: str, concentration: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """One component's mean, whitener and offset (equations 10.58 to 10.66).

    The prior is centred on the data's own mean (zero here) and precision, with the fewest whole degrees of freedom
    that a Wishart allows. A diagonal covariance is a one-dimensional Wishart for each feature.
    """
    members = shares > NEGLIGIBLE
    weights, rows = shares[members], points[members]
    count, features = float(weights.sum()), points.shape[1]
    mean = weights @ rows / (count + 1)
    prior_freedom = features if covariance == "full" else 1
    freedom = prior_freedom + count
    deviations = np.vstack([np.sqrt(weights)[:, None] * (rows - mean), mean])
    expected = (prior_freedom * prior + _scatter(deviations, covariance)) / freedom
    if covariance == "full":
        cholesky, _ = dpotrf(expected, lower=True)
        whitener, _ = dtrtri(cholesky, lower=True)
        diagonal, lost_freedom = whitener.diagonal(), np.arange(features)
    else:
        whitener = diagonal = expected**-0.5
        lost_freedom = np.zeros(features, int)
    log_precision = (digamma((freedom - lost_freedom) / 2) + np.log(2 / freedom) + 2 * np.log(diagonal)).sum()
    offset = digamma(concentration + count) + log_precision / 2 - features / (2 * (count + 1))
    return mean.astype(np.float32), whitener.astype(np.float32, order="C"), float(offset)
