"""The plan that comes first in a study that trains its own region model: one segmenter for each split."""

from dataclasses import replace

from gbray.core.errors import StudyFailedError
from gbray.data.splits import Split
from gbray.evaluation.calibration import Calibration
from gbray.segment.loading import FOREGROUND, as_regions
from gbray.study.config.spec import REGION_ARM, Study
from gbray.study.inputs import Inputs
from gbray.study.planning.chains import make_chain
from gbray.study.planning.plan import Outcome, SideBySidePlan
from gbray.study.regions import FoundRegions
from gbray.study.store.stages import StageStore
from gbray.tasks.classes import Classes
from gbray.tasks.outputs import NO_REGION

_CLASSES = Classes(names=(FOREGROUND,), positive=FOREGROUND, negative=NO_REGION)


class RegionPlan(SideBySidePlan):
    """Each learns from all but its split's test patients. With several splits, one more learns from everyone."""

    def __init__(self, grading: Inputs, study: Study, store: StageStore) -> None:
        super().__init__(_inputs_of(study, grading), store)
        self.grading, splits = grading, self.inputs.splits
        refit = [Split(study.seeds[:1], "", grading.trainable, (), ())] if len(splits) > 1 else []
        self.chains = [make_chain(self.inputs, REGION_ARM, split, 0, split.seeds[0], {}) for split in (*splits, *refit)]

    def located(self) -> Inputs:
        """Once it has concluded: the grading study's inputs, with the regions that were found."""
        models, findings = {}, {}
        for chain in self.chains:
            member, test = (chain.params, self.store.weights(chain.stages[-1].key)), chain.split.test
            models[test] = self.inputs.model([member], [1], Calibration())
            findings[test] = self.outputs(chain.test.key) if test else []
        return replace(self.grading, found=FoundRegions.of(self.grading.dataset, models, _CLASSES.names, findings))

    def _conclude(self) -> Outcome:
        if self.failures:
            raise StudyFailedError(f"The region model failed. {self._failure_message()}")
        return Outcome({}, self.chains, self.chains[-1], 0)


def _inputs_of(study: Study, grading: Inputs) -> Inputs:
    origin = study.trainer.origin(study.params_of(REGION_ARM, {}))
    dataset = as_regions(replace(grading.dataset, names_regions=False))
    splits = [replace(split, train=tuple(sorted(split.train + split.val)), val=()) for split in grading.splits]
    return Inputs(study, dataset, _CLASSES, {origin: study.trainer.initial(origin)}, {}, splits, set(), grading.audit)
