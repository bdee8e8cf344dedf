"""A detector as a diagnostic test: whether it calls an image, a clip or a patient positive, wherever its boxes lie."""

from collections.abc import Sequence

import numpy as np

from gbray.data.dataset import Sample
from gbray.evaluation.classification import Calls, by_any_image, by_majority
from gbray.tasks.classes import Classes
from gbray.tasks.clips import Clips
from gbray.tasks.outputs import Boxes

Levels = dict[str, tuple[Calls, list[int]]]
"""The calls, in which class 1 is the positive one, and the position of each one's first sample."""


def diagnoses(samples: Sequence[Sample], outputs: Sequence[Boxes], classes: Classes, by_clip: bool) -> Levels:
    calls, rows = _calls(samples, outputs, classes.positive), list(range(len(samples)))
    levels = {"image": (calls, rows)}
    if by_clip:
        clips = Clips.of(samples, outputs, classes)
        calls, rows = levels["clip"] = _calls(clips.samples, clips.outputs, classes.positive), clips.rows
    rule = by_any_image if classes.patient_rule == "any" else by_majority
    pooled, first = rule(calls, [samples[row].patient for row in rows], 1)
    return levels | {"patient": (pooled, [rows[place] for place in first])}


def _calls(samples: Sequence[Sample], outputs: Sequence[Boxes], positive: str) -> Calls:
    scores = np.array([output.probabilities[positive] for output in outputs])
    truth, called = ([int(one.label == positive) for one in side] for side in (samples, outputs))
    return Calls(np.array(truth), np.array(called), np.column_stack([1 - scores, scores]))
