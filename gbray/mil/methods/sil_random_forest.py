"""A single-instance random forest with voting."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import VotingClassifier, log_odds
from gbray.mil.methods.kernels import in_blocks


class VotingForest(VotingClassifier):
    """scikit-learn's forest, kept as flat arrays of nodes.

    Each tree draws at most `samples` instances, as overlapping patches largely repeat each other, and each leaf
    holds at least `leaf_size`.
    """

    def __init__(self, trees: int = 100, leaf_size: int = 1, samples: int = 1000, random_state: int | None = 0) -> None:
        self.trees = trees
        self.leaf_size = leaf_size
        self.samples = samples
        self.random_state = random_state

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        forest = RandomForestClassifier(
            self.trees,
            min_samples_leaf=self.leaf_size,
            max_samples=min(self.samples, len(bags.instances)),
            random_state=self.random_state,
        ).fit(bags.instances, bags.spread(positive))
        trees = [estimator.tree_ for estimator in forest.estimators_]
        sizes = [tree.node_count for tree in trees]
        self.roots_ = np.cumsum([0, *sizes[:-1]])
        children = np.concatenate([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
        # A leaf leads to itself, so that all trees can descend in step.
        leaves = np.arange(len(children))[:, None]
        self.children_ = np.where(children < 0, leaves, children + np.repeat(self.roots_, sizes)[:, None])
        self.features_ = np.concatenate([tree.feature for tree in trees]).clip(0)
        self.thresholds_ = np.concatenate([tree.threshold for tree in trees])
        self.positive_shares_ = np.concatenate([tree.value[:, 0, 1] for tree in trees])
        self.depth_ = max(tree.max_depth for tree in trees)

    def _describe(self, instances: np.ndarray) -> np.ndarray:
        return log_odds(in_blocks(self._positive_share, instances))

    def _positive_share(self, instances: np.ndarray) -> np.ndarray:
        nodes = np.tile(self.roots_, (len(instances), 1))
        for _ in range(self.depth_):
            right = np.take_along_axis(instances, self.features_[nodes], axis=1) > self.thresholds_[nodes]
            nodes = self.children_[nodes, right.astype(int)]
        return self.positive_shares_[nodes].mean(axis=1)
