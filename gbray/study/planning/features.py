"""Which stored stage holds each sample's features, and the stages that compute the missing ones."""

import math
from collections.abc import Sequence

from gbray.core.hashing import hash_values
from gbray.data.dataset import Sample
from gbray.study.store.stages import FeatureSet, Stage, StageStore
from gbray.tasks.trainer import Step

_STAGES_SIDE_BY_SIDE = 8
_FEWEST_SAMPLES, _MOST_SAMPLES = 16, 256


def feature_stages(features: FeatureSet, samples: Sequence[Sample], store: StageStore) -> list[Stage]:
    """Together they hold every view of every sample. Those that any study has finished come first."""
    missing = {
        features.key_of(sample, view): (index, view)
        for index, sample in enumerate(samples)
        for view in range(features.views)
    }
    step, stages = Step("features", features.params, cost=0), []
    for key, held in store.features_held(features.key).items():
        if found := tuple(missing.pop(item) for item in held if item in missing):
            stages.append(Stage(key, step, features=features, extracts=found))
    items = list(missing)
    size = min(max(math.ceil(len(items) / _STAGES_SIDE_BY_SIDE), _FEWEST_SAMPLES), _MOST_SAMPLES)
    for start in range(0, len(items), size):
        own = items[start : start + size]
        stages.append(Stage(hash_values(own), step, features=features, extracts=tuple(map(missing.__getitem__, own))))
    return stages
