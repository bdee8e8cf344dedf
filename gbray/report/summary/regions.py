"""What it costs a model to find its own region of interest."""

from dataclasses import dataclass

from gbray.evaluation.comparisons import Comparison


@dataclass(frozen=True)
class RegionRecord:
    """Counts are summed over any seeds."""

    images: int
    not_found: int
    drawn: int
    """How many of the images came with a region of their own. The figures below are of those."""
    dice: dict[str, float] | None = None
    with_drawn: dict[str, dict[str, float]] | None = None
    """The test figures when the model is given those regions."""
    difference: Comparison | None = None
    """In the study's metric: with found regions, less with drawn ones."""

    def in_words(self, metric: str) -> str:
        missed = f"It found none in {self.not_found} of {self.images} images, which count as wrong calls."
        sentences = [
            "The test figures use the regions of interest that the model found by itself.",
            missed if self.not_found else f"It found one in all {self.images} images.",
        ]
        if dice := self.dice:
            sentences.append(
                f"On the {self.drawn} that have a marked region, they overlap it with a Dice of {dice['value']:.3f} "
                f"(95% interval {dice['low']:.3f} to {dice['high']:.3f})."
            )
        if (gap := self.difference) and self.with_drawn:
            sentences.append(
                f"On those images, {metric} is {self.with_drawn[metric]['value']:.3f} with the marked regions, and "
                f"finding them changes it by {gap.difference:+.3f} (95% interval {gap.low:+.3f} to {gap.high:+.3f})."
            )
        return " ".join(sentences)
