"""Choosing an ensemble's members by their outputs on patients that they did not train on."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gbray.data.dataset import Sample
from gbray.tasks.outputs import Output
from gbray.tasks.scoring import Scoring

HeldOut = dict[int, Output]
"""By the sample's place in the data set."""

# In standard errors of a held-out score.
_LUCK, _FAR_BEHIND = 0.4, 3


@dataclass(frozen=True, eq=False)
class Candidate:
    """The models of one recipe, which join an ensemble together."""

    family: Hashable
    models: int
    held_out: HeldOut


def shares_of(chosen: Sequence[Candidate]) -> list[float]:
    """Families count alike, and so do the models of a family."""
    sizes: Counter[Hashable] = Counter()
    for one in chosen:
        sizes[one.family] += one.models
    return [one.models / sizes[one.family] / len(sizes) for one in chosen]


def together(chosen: Sequence[Candidate], among: HeldOut | None = None) -> HeldOut:
    parts = (
        {index: output for index, output in one.held_out.items() if among is None or index in among} for one in chosen
    )
    return pool(list(zip(parts, shares_of(chosen), strict=True)))


def pool(parts: Sequence[tuple[Mapping[int, Output], float]]) -> HeldOut:
    """Each sample's mean output, over the parts that held it out and by their shares."""
    outputs, shares = defaultdict(list), defaultdict(list)
    for held_out, share in parts:
        for index, output in held_out.items():
            outputs[index].append(output)
            shares[index].append(share)
    return {index: type(own[0]).mean(own, shares[index]) for index, own in sorted(outputs.items())}


class Selector:
    """Two sets of outputs are always compared on the samples that both have."""

    def __init__(self, scoring: Scoring[Any], samples: Sequence[Sample]) -> None:
        self.scoring, self.samples = scoring, samples

    def score(self, held_out: HeldOut, among: HeldOut | None = None) -> float:
        indices = [index for index in held_out if among is None or index in among]
        return self.scoring.score([self.samples[index] for index in indices], [held_out[index] for index in indices])

    def gain(self, new: HeldOut, old: HeldOut) -> float:
        return self.score(new, old) - self.score(old, new) if new.keys() & old.keys() else 0.0

    def select(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """The best alone, and then each of the others, best first, if it helps.

        Another family also joins where it loses no more than luck would: on so few patients, unlike members' gain is
        often hidden, while more of the same adds little. One that is far behind must gain more than luck would.
        """
        best = candidates[0]
        for rival in candidates[1:]:
            best = rival if self.gain(rival.held_out, best.held_out) > 0 else best
        gaps = {one: self.gain(one.held_out, best.held_out) for one in candidates if one is not best}
        chosen, so_far = [best], best.held_out
        for one in sorted(gaps, key=lambda one: -gaps[one]):
            error = self._standard_error(one.held_out, so_far)
            needed = 0 if any(one.family == other.family for other in chosen) else -_LUCK * error
            needed = _LUCK * error if gaps[one] < -_FAR_BEHIND * error else needed
            with_it = together([*chosen, one], among=one.held_out)
            if self.gain(with_it, so_far) > needed:
                chosen, so_far = [*chosen, one], so_far | with_it
        return chosen

    def _standard_error(self, own: HeldOut, ensemble: HeldOut) -> float:
        patients = len({self.samples[index].patient for index in own})
        score = (self.score(ensemble) * patients + 1) / (patients + 2)
        return math.sqrt(score * (1 - score) / patients)
