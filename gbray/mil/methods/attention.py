"""Gated attention: Ilse, Tomczak and Welling, "Attention-based Deep Multiple Instance Learning" (2018)."""

import numpy as np
import torch
from scipy.special import softmax
from torch import nn

from gbray.mil.methods.bags import Bags
from gbray.mil.methods.base import BagClassifier
from gbray.mil.methods.kernels import typical_deviation
from gbray.mil.methods.networks import restore, seeded, train

BATCH_BAGS = 16


class GatedAttention(nn.Module):
    """From (instances, features) to (instances, 2): each instance's attention logit and its class logit.

    The classifier is linear, so pooling these class logits equals classifying the pooled embedding.
    """

    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(features, hidden), nn.ReLU())
        self.content_and_gate = nn.Linear(hidden, 2 * hidden)
        self.attend = nn.Linear(hidden, 1)
        self.classify = nn.Linear(hidden, 1)

    def forward(self, instances: torch.Tensor) -> torch.Tensor:
        embedded = self.embed(instances)
        content, gate = self.content_and_gate(embedded).chunk(2, dim=1)
        return torch.cat([self.attend(content.tanh() * gate.sigmoid()), self.classify(embedded)], dim=1)


class AttentionMIL(BagClassifier):
    """Trains for `steps` batches of 16 bags. An instance's score is its attention weight; a bag's sum to one."""

    def __init__(
        self,
        hidden: int = 32,
        steps: int = 200,
        learning_rate: float = 0.005,
        weight_decay: float = 0.1,
        random_state: int | None = 0,
    ) -> None:
        self.hidden = hidden
        self.steps = steps
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.random_state = random_state

    def _fit(self, bags: Bags, positive: np.ndarray) -> None:
        self.centre_ = bags.instances.mean(axis=0)
        self.unit_ = typical_deviation(bags.instances)
        tensors = self._standardise(bags.instances).split(bags.sizes.tolist())
        sizes, targets = torch.tensor(bags.sizes), torch.tensor(positive, dtype=torch.float32)

        def next_loss() -> torch.Tensor:
            batch = torch.randperm(len(bags))[:BATCH_BAGS]
            instances = torch.cat([tensors[index] for index in batch.tolist()])
            attention, logits = network(instances).unbind(dim=1)
            in_other_bag = torch.arange(len(batch))[:, None] != torch.repeat_interleave(sizes[batch])
            pooled = torch.where(in_other_bag, -torch.inf, attention).softmax(dim=1) @ logits
            return nn.functional.binary_cross_entropy_with_logits(pooled, targets[batch])

        with seeded(self.random_state):
            network = self._network()
            self.weights_ = train(network, next_loss, self.steps, self.learning_rate, self.weight_decay)

    def _network(self) -> nn.Module:
        return GatedAttention(self.n_features_in_, self.hidden)

    def _standardise(self, instances: np.ndarray) -> torch.Tensor:
        return torch.from_numpy((instances - self.centre_) / self.unit_)

    def _describe(self, instances: np.ndarray) -> np.ndarray:
        return restore(self._network, self.weights_)(self._standardise(instances)).numpy()

    def _pool(self, rows: np.ndarray) -> float:
        return float(self._score_instances(rows) @ rows[:, 1])

    def _score_instances(self, rows: np.ndarray) -> np.ndarray:
        return softmax(rows[:, 0].astype(np.float64))
