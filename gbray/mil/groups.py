"""Weighing the groups of the paper's features, so that a large one without signal cannot drown the others."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gbray.mil.features import FEATURE_NAMES

_PREFIXES = {
    "mean colour": ("mean_",),
    "colour histogram": ("colour_histogram",),
    "colour coherence": ("colour_coherent", "colour_incoherent", "colour_largest"),
    "colour correlogram": ("colour_correlogram",),
    "colour edges": ("colour_edge",),
    "HOG": ("hog_",),
    "Tamura": ("tamura_",),
    "edge histogram": ("edge_",),
    "statistics": ("global_", "glcm_", "glrlm_", "glszm_", "ngtdm_"),
}
GROUPS = {group: np.array([name.startswith(own) for name in FEATURE_NAMES]) for group, own in _PREFIXES.items()}
"""By name, which of the features belong to it."""


def group_aucs(
    bags: Sequence[np.ndarray], is_positive: np.ndarray, folds: Sequence[tuple[np.ndarray, np.ndarray]]
) -> dict[str, float]:
    """Of a logistic regression on the bags' means of each group alone, as a mean over the folds."""
    means, aucs = np.array([bag.mean(0) for bag in bags]), {}
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
    mixed = [test for _, test in folds if 0 < is_positive[test].mean() < 1]
    for group, columns in GROUPS.items():
        scores = cross_val_predict(model, means[:, columns], is_positive, cv=folds, method="decision_function")
        aucs[group] = float(np.mean([roc_auc_score(is_positive[test], scores[test]) for test in mixed] or [0.5]))
    return aucs


def group_shares(aucs: dict[str, float]) -> dict[str, float]:
    """Of the total variance. A group at chance gets none, unless all are."""
    merits = np.square(np.clip(np.array(list(aucs.values())) - 0.5, 0, None))
    merits = merits if merits.any() else np.ones(len(aucs))
    return dict(zip(aucs, (merits / merits.sum()).tolist(), strict=True))


def feature_weights(shares: dict[str, float]) -> np.ndarray:
    """For scaled features. Their mean square stays 1, which the methods' grids expect."""
    return np.sqrt(len(FEATURE_NAMES) * sum(shares[group] * own / own.sum() for group, own in GROUPS.items()))
