"""A frame's labels, masks and boxes in one form, whether the data or a reader gave them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gbray.core.errors import InputError
from gbray.data.dataset import Box
from gbray.data.opening import Opener
from gbray.data.pixels.images import encode_png
from gbray.data.pixels.viewport import Viewport
from gbray.data.source import NO_LESION, Entry
from gbray.models.model import Model
from gbray.review.checks import finds_regions
from gbray.review.opinions import Opinion, is_segmenter


@dataclass(frozen=True)
class Annotation:
    label: str
    """Empty while neither the data nor a reader has given one."""
    mask: bytes = field(default=b"", repr=False)
    """A PNG file."""
    box: Box | None = None
    entry: Entry | None = field(default=None, compare=False)
    """The data's row that it comes from, if any."""

    @property
    def is_marked(self) -> bool:
        return bool(self.mask or self.box)


@dataclass(frozen=True)
class Annotator:
    """Of one file, for the next version of a model."""

    model: Model
    opener: Opener
    viewport: Viewport

    def of_data(self, entry: Entry) -> list[Annotation]:
        return [replace(one, label=self._class_of(one, entry), entry=entry) for one in self._annotations(entry)]

    def corrected(self, own: Sequence[Annotation], opinion: Opinion) -> list[Annotation]:
        """A frame after a reading. Its marks are the reader's, or else the data's `own`, or else the model's."""
        if not finds_regions(self.model.card):
            return self._graded(own, opinion)
        label, classes = opinion.label, {one.label for one in own if one.is_marked}
        if label == self.model.card.classes.negative:
            return [Annotation(label)]
        if opinion.is_drawn or not classes:
            return self._found(opinion)
        if label in classes:
            return list(own)
        if len(classes) > 1:
            raise InputError(f"the data marks several classes, and the reading does not say which is '{label}'")
        return [replace(one, label=label) for one in own if one.is_marked]

    def _graded(self, own: Sequence[Annotation], opinion: Opinion) -> list[Annotation]:
        """For a model that gives one label, and whose marks are a region of interest."""
        if opinion.is_drawn and self.model.predictor.needs_region:
            own = self._marks_of(opinion)
        if self.model.needs_mask and not any(one.is_marked for one in own):
            raise InputError("the model needs a region of interest, and neither the reading nor the data has one")
        return [replace(one, label=opinion.label) for one in own] or [Annotation(opinion.label)]

    def _found(self, opinion: Opinion) -> list[Annotation]:
        if not opinion.marks:
            raise InputError(f"the image is read as '{opinion.label}', but no mark says where")
        found = self._marks_of(opinion)
        if is_segmenter(self.model) and any(one.box for one in found):
            raise InputError("a segmenter learns from outlines, and the reader drew a box")
        return found

    def _marks_of(self, opinion: Opinion) -> list[Annotation]:
        for mark in opinion.marks:
            # It refuses a mark outside what the model sees, as the next study would.
            self.opener.marking(self.viewport).add(mark)
        return [one for mark in opinion.marks for one in self._annotations(mark)]

    def _annotations(self, entry: Entry) -> list[Annotation]:
        """One for each class that it marks, on the whole frame, or else one with its label alone."""
        marking = self.opener.marking(Viewport.whole(self.viewport.frame[::-1]))
        marking.add(entry)
        masks = [Annotation(label, encode_png(region)) for label, region in marking.regions.items() if region.any()]
        boxes = [Annotation(label, box=box) for box, label in sorted(marking.marks)]
        return masks or boxes or [Annotation(marking.label([entry]))]

    def _class_of(self, annotation: Annotation, entry: Entry) -> str:
        """The model's class for one of the data's annotations, if the data tells it."""
        classes, label = self.model.card.classes, annotation.label
        if not finds_regions(self.model.card):
            return "" if entry.label == NO_LESION and NO_LESION not in classes.names else entry.label
        if not annotation.is_marked:
            is_negative = entry.label not in classes.names and bool(entry.label or entry.masks)
            return str(classes.negative) if is_negative else ""
        # The label beside a segmenter's mask is a diagnosis, unless the data says otherwise.
        names_regions = self.opener.listing.names_regions or self.opener.source.mask_classes
        if names_regions or label in classes.names or (entry.label and not is_segmenter(self.model)):
            return label
        return classes.names[0] if len(classes.names) == 1 else ""
