"""From one split's finished chains to its ensemble."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from gbray.data.splits import Split
from gbray.study.planning.chains import Chain
from gbray.study.planning.plan import Plan
from gbray.study.planning.selection import Candidate, HeldOut, Selector, pool, shares_of, together

ENSEMBLE = "default"
"""The name of its one arm in the results."""


@dataclass(frozen=True)
class Entry:
    """A recipe's models in one split, and what became of them."""

    name: str
    chains: list[Chain]
    held_out: HeldOut
    share: float


@dataclass(eq=False)
class Blend(Chain):
    """An ensemble, where the results expect a chain. Its stages and records are those of the best member."""

    entries: list[Entry] = field(default_factory=list)
    """The best alone first."""
    held_out: HeldOut = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    gain: float = 0
    """Over the best alone, on held-out images."""

    @property
    def members(self) -> dict[Chain, float]:
        return {chain: one.share / len(one.chains) for one in self.entries if one.share for chain in one.chains}

    @property
    def val(self) -> dict[str, float]:
        return self.figures


def blend(plan: Plan, split: Split, chains: list[Chain]) -> Blend:
    by_name = defaultdict(list)
    for chain in chains:
        is_brief = chain.records[-1].hurried and 2 * len(chain.records[-1].curves) <= chain.stages[-1].step.epochs
        by_name[f"{chain.arm}, cut short" if is_brief else chain.arm].append(chain)
    names = {_candidate(plan, own): name for name, own in by_name.items()}
    selector = Selector(plan.study.scoring(plan.inputs.classes), plan.inputs.dataset.samples)
    chosen = selector.select(list(names))[: 1 if plan.study.ensemble is False else None]
    shares = dict(zip(chosen, shares_of(chosen), strict=True))
    entries = [
        Entry(names[one], by_name[names[one]], one.held_out, shares.get(one, 0))
        for one in sorted(names, key=lambda one: one is not chosen[0])
    ]
    held_out, lead = together(chosen), entries[0].chains[0]
    prepared = {name: value for chain in chains for name, value in chain.val.items() if "/" in name}
    figures = prepared | {plan.study.scoring.metric: selector.score(held_out)}
    gain = selector.gain(held_out, chosen[0].held_out)
    own: dict[str, Any] = vars(lead) | {"arm": ENSEMBLE, "seed": split.seeds[0], "inner_fold": None}
    return Blend(**own, entries=entries, held_out=held_out, figures=figures, gain=gain)


def _candidate(plan: Plan, chains: list[Chain]) -> Candidate:
    held_out = pool([(plan.held_out(chain), 1) for chain in chains])
    return Candidate(plan.study.trainer.origin(chains[0].params), len(chains), held_out)
