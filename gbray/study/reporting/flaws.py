"""Why a study's winner should not be put to use. No test image has a say."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice, zip_longest

from gbray.data.dataset import Sample
from gbray.models.model import Model
from gbray.tasks.outputs import Output

_PREDICTED_TOGETHER = 8
_MOST_TURNS_IN_A_HURRY = 16
_FEWEST_NEGATIVES = 5
"""Of images without a lesion. A sound detector may well put a box on each of fewer."""


def find_flaws(
    model: Model,
    score: float,
    held_out: Sequence[Sample],
    raw: Sequence[Output],
    train: Sequence[Sample],
    hurries: bool = False,
) -> list[str]:
    """The `raw` outputs are of `held_out`. They may come from the folds' models, so `model` is asked too."""
    classes, flaws = model.card.classes, []
    scoring = model.task.scoring(classes)
    chance = scoring.chance(held_out)
    if not chance.is_beaten_by(score):
        flaws.append(
            f"Its validation {scoring.metric} of {score:.3f} is no better than chance ({chance.level:.3f}), "
            "as far as the held-out data can tell."
        )
    labels = Counter(sample.label for sample in held_out)
    expected = {*classes.names, *(label for label, count in labels.items() if count >= _FEWEST_NEGATIVES)}
    where, uncalled = "held-out", expected - _called(model, raw)
    if not uncalled:
        where = "sampled training" if hurries else "training"
        uncalled = _never_called(model, train, _MOST_TURNS_IN_A_HURRY if hurries else None)
    if uncalled:
        names = " or ".join(f"'{name}'" for name in sorted(uncalled))
        flaws.append(f"It never calls {names} on its {where} data.")
    return flaws


def _called(model: Model, raw: Sequence[Output]) -> set[str]:
    return set[str]().union(*(output.calibrated(model.card.calibration).called for output in raw))


def _never_called(model: Model, samples: Sequence[Sample], most_turns: int | None) -> set[str]:
    """The classes take turns, so a sound model is done after a few images."""
    by_label = defaultdict(list)
    for sample in samples:
        by_label[sample.label].append(sample)
    in_turns = [sample for turn in islice(zip_longest(*by_label.values()), most_turns) for sample in turn if sample]
    uncalled = set(model.card.classes.names)
    for start in range(0, len(in_turns), _PREDICTED_TOGETHER):
        uncalled -= _called(model, model.predictor.predict_samples(in_turns[start : start + _PREDICTED_TOGETHER]))
        if not uncalled:
            break
    return uncalled
