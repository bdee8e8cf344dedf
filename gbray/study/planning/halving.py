"""Successive halving: where a cohort of trials is cut, and who goes on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from gbray.study.planning.chains import Chain

# The first epoch warms the learning rate up, so it says little.
_FEWEST_EPOCHS = 2


class Cut(NamedTuple):
    depth: int
    """The place of a stage in the chain, from 0."""
    share: float
    """Of that stage's epochs. Below 1 the cut needs a rung."""


@dataclass
class Cohort:
    """Trials that were proposed together, and are compared only with each other."""

    chains: list[Chain]
    scores: list[list[float | None]] = field(default_factory=list)
    """At each cut so far, each chain's score, or None if it had been dropped or had failed."""

    @property
    def running(self) -> list[Chain]:
        return [chain for chain in self.chains if chain.state == "running"]

    def halve(self, cut: Cut) -> None:
        """Every running chain has reached the cut. Ties stay, as nothing tells them apart yet."""
        scores = [_score_at(chain, cut) if chain.state == "running" else None for chain in self.chains]
        ranked = sorted((score for score in scores if score is not None), reverse=True)
        for chain, score in zip(self.chains, scores, strict=True):
            if score is not None and score < ranked[(len(ranked) - 1) // 2]:
                chain.state = "dropped"
        self.scores.append(scores)


def place_cuts(chains: Sequence[Chain]) -> list[Cut]:
    """Between stages, and at doubling epochs that leave one trial after a quarter of the training.

    Stages that all the trials share do not count.
    """
    stages = chains[0].stages
    depths = [
        depth
        for depth, stage in enumerate(stages)
        if not stage.step.prepares and any(chain.stages[depth].key != stage.key for chain in chains)
    ]
    cuts = {Cut(depth, 1) for depth in depths[:-1]}
    halvings, total = math.ceil(math.log2(len(chains))), sum(stages[depth].step.epochs for depth in depths)
    first = max(_FEWEST_EPOCHS, round(total / 2 ** (halvings + 1)))
    for epoch in (first * 2**halving for halving in range(halvings)):
        for depth in depths:
            if 0 < epoch < stages[depth].step.epochs:
                cuts.add(Cut(depth, epoch / stages[depth].step.epochs))
            epoch -= stages[depth].step.epochs
    return sorted(cuts)


def tells_apart(scores: Sequence[float | None]) -> bool:
    """Scores tie where trials share a stage, or have learned nothing yet. A sampler learns nothing from those."""
    known = [score for score in scores if score is not None]
    return 2 * len(set(known)) > len(known)


def rung_score(curves: Sequence[dict[str, float]]) -> float:
    """The mean over the last third of the epochs, as one epoch on a small validation set is too noisy."""
    return fmean(point["fitness"] for point in curves[-math.ceil(len(curves) / 3) :])


def _score_at(chain: Chain, cut: Cut) -> float | None:
    if cut.share == 1:
        return chain.records[cut.depth].score
    return rung_score(chain.rungs[chain.stages[cut.depth].rung(cut.share).key].curves)
