"""From a batch of files to their answers. A bad file fails alone."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gbray.core.errors import InputError
from gbray.data.columns import joined_cells
from gbray.data.dataset import Problem
from gbray.data.formats.unlabelled import A_MASK
from gbray.data.opening import Reader, agreed, is_mask_of_neighbour, named_frames, refusal
from gbray.data.pixels.scans import Scan
from gbray.data.source import Entry
from gbray.inference.batches import Batch, File
from gbray.models.model import Model
from gbray.models.prediction import Prediction

PICTURES, MASKS = "pictures", "masks"
"""The folders in `--out`."""

_NO_REGION = "the model needs a region of interest, and the image has no mask or box that marks one"
_SEVERAL_VALUES = "the mask holds several values; say which are the region with data.mask_values"


@dataclass(frozen=True)
class Answer:
    image: str
    prediction: Prediction
    appearance: np.ndarray
    columns: dict[str, str]
    """Its cells in the manifest's other columns."""
    drawn: dict[str, str]
    """The name of its file in each of the folders that were asked for."""


@dataclass
class Outcome:
    """Of one batch."""

    files: int
    answers: list[Answer] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    pngs: dict[str, bytes] = field(default_factory=dict)


class _Case(NamedTuple):
    """An image, a clip, or a frame that a manifest names."""

    name: str
    stem: str
    entries: Sequence[Entry]
    scan: Scan
    region: np.ndarray | None


def png_name(folder: str, stem: str) -> str:
    return f"{folder}/{stem}.png"


@dataclass(frozen=True)
class Worker:
    model: Model
    spacing: float | None
    """For the images whose manifest gives none."""
    folders: tuple[str, ...]
    """Which of `PICTURES` and `MASKS` to draw."""

    def copy(self) -> "Worker":
        """With networks of its own, as they hold state during a pass. The weights' arrays are shared."""
        return replace(self, model=Model.of(self.model.contents))

    def __call__(self, batch: Batch) -> Outcome:
        outcome, cases = Outcome(len(batch.files)), list[_Case]()
        with ExitStack() as videos:
            for file in batch.files:
                try:
                    scan, _ = batch.reader.scan(file.entries[0].image, self.model.card.pixel_scale, videos)
                    if len(scan.frames) == 1 and is_mask_of_neighbour(file.entries[0], scan.frames[0]):
                        outcome.problems.append(Problem(A_MASK, file.entries[0].image, severity="note"))
                    else:
                        cases += list(self._cases(file, scan, batch.reader))
                except Exception as error:
                    outcome.problems.append(_problem(file.entries[0], error))
            if cases:
                self._predict(cases, outcome)
        return outcome

    def _cases(self, file: File, whole: Scan, reader: Reader) -> Iterator[_Case]:
        name, spacing = file.entries[0].image, agreed(file.entries, "spacing") or self.spacing
        frames = sorted(named_frames(file.entries, len(whole.frames))) if len(whole.frames) > 1 else []
        scan = self.model.view(whole, spacing, len(frames))
        if not frames:
            yield _Case(name, file.stem, file.entries, scan, self._region(file.entries, scan, reader))
        for index in frames:
            entries = [entry for entry in file.entries if entry.frame in (None, index + 1)]
            frame, ending = replace(scan, frames=[scan.frames[index]]), f"#{index + 1}"
            yield _Case(name + ending, file.stem + ending, entries, frame, self._region(entries, scan, reader))

    def _region(self, entries: Sequence[Entry], scan: Scan, reader: Reader) -> np.ndarray | None:
        if not self.model.needs_mask:
            return None
        marking = reader.marking(scan.viewport)
        for entry in entries:
            marking.add(entry)
        if marking.mixes_values:
            raise InputError(_SEVERAL_VALUES)
        if not marking.marks:
            raise InputError(_NO_REGION)
        region = marking.region()
        self.model.predictor.check_size_of(region)
        return region

    def _predict(self, cases: Sequence[_Case], outcome: Outcome) -> None:
        try:
            predictions = self.model.predict_opened([(case.scan, case.region) for case in cases])
            answered = [self._answer(*pair) for pair in zip(cases, predictions, strict=True)]
        except Exception as error:
            if len(cases) == 1:
                outcome.problems.append(_problem(cases[0].entries[0], error)._replace(name=cases[0].name))
                return
        else:
            for answer, pngs in answered:
                outcome.answers.append(answer)
                outcome.pngs |= pngs
            return
        for case in cases:
            self._predict([case], outcome)

    def _answer(self, case: _Case, prediction: Prediction) -> tuple[Answer, dict[str, bytes]]:
        drawn = {folder: png_name(folder, case.stem) for folder in self.folders}
        draw = {PICTURES: prediction.png, MASKS: prediction.mask_png}
        appearance = self.model.predictor.appearance(case.scan.viewport.cut(case.scan.frames[prediction.frame or 0]))
        answer = Answer(case.name, prediction.without_pixels(), appearance, joined_cells(case.entries), drawn)
        return answer, {name: draw[folder]() for folder, name in drawn.items()}


def _problem(entry: Entry, error: Exception) -> Problem:
    """Even an error that nobody foresaw must not cost the answers for all the other files."""
    if isinstance(error, InputError):
        return refusal(entry, error)
    return Problem(f"the prediction failed with {type(error).__name__}: {error}", entry.image, entry.row)
