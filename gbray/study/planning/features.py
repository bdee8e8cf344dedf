"""Which stored stage holds each sample's features, and the stages that compute the missing ones."""

import math
from collections.abc import Sequence

from gbray.core.hashing import hash_values
from gbray.data.dataset import Sample
from gbray.study.store.stages import FeatureSet, Stage, StageStore
from gbray.tasks.trainer import Step

_STAGES_SIDE_BY_SIDE = 8
_FEWEST_SAMPLES, _MOST_SAMPLES = 16, 256


class FeaturePlan:
    def __init__(self, samples: Sequence[Sample], learned_from: set[int], store: StageStore) -> None:
        self.samples, self.learned_from, self.store = samples, learned_from, store
        self._sources: dict[tuple[str, int, int], list[Stage]] = {}
        self._planned: dict[str, list[tuple[Stage, list[str]]]] = {}

    def sources(self, features: FeatureSet, initial: str) -> list[Stage]:
        """Together they hold every view that is needed. No view is in two stages that the study has to run."""
        name = features.key, features.views, features.test_views
        if name not in self._sources:
            self._sources[name] = self._find(features, initial)
        return self._sources[name]

    def _find(self, features: FeatureSet, initial: str) -> list[Stage]:
        missing = {
            features.key_of(sample, view): (index, view)
            for index, sample in enumerate(self.samples)
            for view in range(features.views if index in self.learned_from else features.test_views)
        }

        def extracting(key: str, items: list[str]) -> Stage:
            extracts = tuple(missing.pop(item) for item in items if item in missing)
            return Stage(
                key, Step("features", features.params, 0), initial=initial, features=features, extracts=extracts
            )

        stored = (extracting(key, held) for key, held in self.store.features_held(features.key).items())
        stages = [stage for stage in stored if stage.extracts]
        planned = self._planned.setdefault(features.key, [])
        stages += [stage for stage, held in planned if extracting(stage.key, held).extracts]
        items = list(missing)
        size = min(max(math.ceil(len(items) / _STAGES_SIDE_BY_SIDE), _FEWEST_SAMPLES), _MOST_SAMPLES)
        for own in (items[start : start + size] for start in range(0, len(items), size)):
            stages.append(extracting(hash_values(own), own))
            planned.append((stages[-1], own))
        return stages
