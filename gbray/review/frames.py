"""One file's readings, applied to the annotations of its frames."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from gbray.core.errors import InputError
from gbray.data.source import Entry
from gbray.review.annotations import Annotation, Annotator
from gbray.review.checks import finds_regions
from gbray.review.opinions import Opinion, settle

Change = Literal["agreed", "labelled", "confirmed", "corrected"]
"""The first two are of a picture that the data had not annotated, and say whether the model's answer was taken."""

_CLIP_AGAINST_FRAME = "the whole clip is read as '{}', and one of its frames as having a finding"


@dataclass
class Frames:
    """Each key is a frame's index, or None for a still or for all the frames of a clip."""

    annotator: Annotator
    spaced: Sequence[int]
    """The frames that a study takes of a clip whose rows name none. Empty for a still."""
    annotations: dict[int | None, list[Annotation]] = field(default_factory=dict)
    changes: dict[int | None, Change] = field(default_factory=dict)

    def add_data(self, entries: Sequence[Entry], is_annotated: bool) -> None:
        """As in a study, an entry without a frame holds for each frame that others name."""
        named = {entry.frame for entry in entries if entry.frame and self.spaced}
        for number in named or [None]:
            own = [entry for entry in entries if not named or entry.frame in (None, number)]
            found = [one for entry in own for one in self.annotator.of_data(entry)]
            if not is_annotated:
                found = [replace(one, label="") for one in found]
            self.annotations[number - 1 if number else None] = found

    @property
    def labelled(self) -> dict[int | None, list[Annotation]]:
        """The frames that the next study can learn from, in their order."""
        ordered = sorted(self.annotations.items(), key=lambda item: item[0] or 0)
        return {frame: own for frame, own in ordered if _is_labelled(own)}

    def apply(self, opinions: Sequence[Opinion]) -> list[tuple[Opinion, str]]:
        """Gives each opinion with the reason why it is held back, which is empty if it is used."""
        card, by_frame = self.annotator.model.card, self._by_frame(opinions)
        is_cleared = any(one.label == card.classes.negative for one in by_frame.get(None, ()))
        if is_cleared and any(one.frame is not None and one.label in card.classes.names for one in opinions):
            return [(opinion, _CLIP_AGAINST_FRAME.format(card.classes.negative)) for opinion in opinions]
        outcomes = []
        # The whole clip comes first, so that a frame's own reading outranks it.
        for frame in sorted(by_frame, key=lambda frame: frame is not None):
            try:
                settled = settle(by_frame[frame], finds_regions(card))
                if frame is None:
                    self._apply_to_whole(settled)
                else:
                    self._apply_to_frame(settled, frame)
                reason = ""
            except InputError as error:
                reason = str(error)
            outcomes += [(opinion, reason) for opinion in by_frame[frame]]
        return outcomes

    def _by_frame(self, opinions: Sequence[Opinion]) -> dict[int | None, list[Opinion]]:
        """A whole clip's finding goes to the frame where the model showed it, unless the data has marks of its own."""
        has_marks = any(map(_has_marks, self.annotations.values()))
        by_frame = defaultdict(list)
        for opinion in opinions:
            by_frame[opinion.reading.frame if has_marks else opinion.frame].append(opinion)
        return by_frame

    def _apply_to_whole(self, opinion: Opinion) -> None:
        card, frames = self.annotator.model.card, self.annotations
        if finds_regions(card) and opinion.label != card.classes.negative:
            frames = {frame: own for frame, own in frames.items() if _has_marks(own)}
        labels = {one.label for own in frames.values() for one in own}
        # A clip's label need not be that of each of its frames.
        is_of_some_frames = len(frames) > 1 and opinion.label in labels and opinion.label != card.classes.negative
        corrected = {
            frame: own if is_of_some_frames else self.annotator.corrected(own, opinion)
            for frame, own in (frames or {None: []}).items()
        }
        for frame, annotations in corrected.items():
            self._replace(frame, annotations, opinion)

    def _apply_to_frame(self, opinion: Opinion, frame: int) -> None:
        whole = self.annotations.get(None)
        corrected = self.annotator.corrected(self.annotations.get(frame, whole or []), opinion)
        if whole:
            # Once a row names a frame, a study takes no others. A clip with a finding is no longer a negative.
            was_negative = finds_regions(self.annotator.model.card) and not _has_marks(whole)
            kept = [frame] if was_negative and _has_marks(corrected) else [*self.spaced, frame]
            self.annotations = dict.fromkeys(kept, whole)
            self.changes = dict.fromkeys(kept, self.changes[None]) if self.changes else {}
        self._replace(frame, corrected, opinion)

    def _replace(self, frame: int | None, annotations: list[Annotation], opinion: Opinion) -> None:
        before, earlier_change = self.annotations.get(frame, []), self.changes.get(frame)
        if set(before) == set(annotations):
            self.changes[frame] = earlier_change or "confirmed"
            return
        if _is_labelled(before) and earlier_change not in ("agreed", "labelled"):
            self.changes[frame] = "corrected"
        else:
            self.changes[frame] = "agreed" if opinion.reading.agree and not opinion.is_drawn else "labelled"
        self.annotations[frame] = annotations


def _is_labelled(annotations: Sequence[Annotation]) -> bool:
    return bool(annotations) and all(one.label for one in annotations)


def _has_marks(annotations: Sequence[Annotation]) -> bool:
    return any(one.is_marked for one in annotations)
