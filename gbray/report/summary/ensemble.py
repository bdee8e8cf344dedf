"""What an ensemble's study tried, which of it became members, and what they gain together."""

from dataclasses import dataclass

from gbray.evaluation.comparisons import Comparison


@dataclass(frozen=True)
class Tried:
    name: str
    recipe: str
    models: int
    """One for each inner fold and seed that finished."""
    shortened: int
    """How many of them the time limit gave fewer epochs."""
    held_out: float
    """The metric, with each image judged by the models that did not train on it."""
    held_out_images: int
    share: float
    """Of the registered model's answer. Zero if it was not chosen."""
    seconds: float


@dataclass(frozen=True)
class EnsembleRecord:
    tried: list[Tried]
    """The best alone first."""
    unfinished: list[str]
    """The recipes that gave no model."""
    held_out_gain: float
    """Over the best recipe alone. The members were chosen on the same images."""
    test_gain: Comparison | None
    """Over that recipe's first model. None with one member."""

    @property
    def chosen(self) -> list[Tried]:
        return [one for one in self.tried if one.share]

    @property
    def members(self) -> int:
        return sum(one.models for one in self.chosen)

    def table(self, metric: str) -> list[list[str]]:
        rows = [["recipe", "models", f"held-out {metric}", "held-out images", "share", "compute"]]
        for one in self.tried:
            models = f"{one.models} ({one.shortened} shortened)" if one.shortened else str(one.models)
            share = f"{one.share:.0%}" if one.share else "not chosen"
            rows.append(
                [one.name, models, f"{one.held_out:.3f}", str(one.held_out_images), share, f"{one.seconds:.0f} s"]
            )
        return rows

    def sentences(self, metric: str) -> list[str]:
        counts = ", ".join(f"{one.models} of '{one.name}'" for one in self.chosen)
        if self.members == 1:
            return [f"The model is a single one of the recipe '{self.chosen[0].name}'."]
        sentences = [f"The model is an ensemble of {self.members} members: {counts}."]
        if gain := self.test_gain:
            sentences.append(
                f"Against one model of the best recipe alone, its test {metric} differs by {gain.difference:+.3f} "
                f"(95% interval {gain.low:+.3f} to {gain.high:+.3f}): {gain.these_models}."
            )
        return sentences

    def in_words(self) -> str:
        """To follow "The model is"."""
        parts = []
        for one in self.chosen:
            shortened = f" ({one.shortened} with fewer epochs, for the time limit)" if one.shortened else ""
            count = f"{one.models} models{shortened}, each" if one.models > 1 else f"one model{shortened},"
            parts.append(f"{one.share:.0%} from {count} {one.recipe}" if self.members > 1 else one.recipe + shortened)
        return f"an ensemble that averages its members' outputs: {'; '.join(parts)}" if self.members > 1 else parts[0]
