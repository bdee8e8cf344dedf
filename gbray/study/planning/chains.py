"""A chain is one configuration's stages on one split and seed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from gbray.core.hashing import hash_values
from gbray.data.dataset import Sample
from gbray.data.splits import Split
from gbray.evaluation.intervals import number_patients
from gbray.study.inputs import Inputs
from gbray.study.store.code import code_key
from gbray.study.store.stages import FeatureSet, Record, Stage
from gbray.tasks.trainer import Step

State = Literal["running", "finished", "dropped", "failed"]
_TEST_COST = 0.1


@dataclass(eq=False)
class Chain:
    arm: str
    split: Split
    trial: int
    seed: int
    searched: dict[str, Any]
    params: Any
    stages: list[Stage]
    test: Stage
    """Runs only if this configuration is its arm's choice."""
    planned: str
    """Its last stage's key, before any time limit renamed that."""
    records: list[Record] = field(default_factory=list)
    """Of the stages finished so far."""
    rungs: dict[str, Record] = field(default_factory=dict)
    """By key, of the rungs finished so far."""
    paused: Record | None = None
    """The last rung of the stage that is under way."""
    state: State = "running"
    error: str = ""
    inner_fold: int | None = None

    @property
    def key(self) -> str:
        return hash_values(self.label, self.planned)

    @property
    def members(self) -> dict["Chain", float]:
        """The chains whose last weights make up its model, and their shares."""
        return {self: 1.0}

    def rename(self, depth: int, key: str) -> None:
        """A stage has ended under another key, which changes those of all that follow."""
        stages = [*self.stages[:depth], replace(self.stages[depth], key=key)]
        for stage in (*self.stages[depth + 1 :], self.test):
            stages.append(replace(stage, key=hash_values(stage.key, key), parent=stages[-1].key))
        *self.stages, self.test = stages

    @property
    def val(self) -> dict[str, float]:
        """The last stage's figures, with those of the stages that prepared for it."""
        pairs = zip(self.stages, self.records, strict=False)
        prepared = {name: value for stage, record in pairs if stage.step.prepares for name, value in record.val.items()}
        return prepared | self.progress[-1].val

    @property
    def cost(self) -> float:
        return sum(stage.step.cost for stage in self.stages)

    @property
    def seconds(self) -> float:
        return sum(record.seconds for record in self.progress)

    @property
    def progress(self) -> list[Record]:
        """One record for each stage that has begun. A stage's record includes its rungs' epochs and seconds."""
        return [*self.records, self.paused] if self.paused else self.records

    @property
    def label(self) -> str:
        fold = f"fold {self.split.fold}" if self.split.fold else ""
        parts = [self.arm, fold if self.split.test else "refit", f"trial {self.trial}" if self.searched else ""]
        parts += [] if self.inner_fold is None else [f"inner fold {self.inner_fold}"]
        return ", ".join([*filter(None, parts), f"seed {self.seed}"])


def make_chain(
    inputs: Inputs,
    arm: str,
    split: Split,
    trial: int,
    seed: int,
    searched: dict[str, Any],
    settled: Sequence[Mapping[str, Any]] = (),
) -> Chain:
    params = inputs.params_of(arm, searched, split)
    chain = chain_with(inputs, arm, split, seed, params, inputs.study.trainer.steps(params), settled)
    return replace(chain, trial=trial, searched=searched)


def chain_with(
    inputs: Inputs,
    arm: str,
    split: Split,
    seed: int,
    params: Any,
    steps: Sequence[Step],
    settled: Sequence[Mapping[str, Any]] = (),
) -> Chain:
    """A training stage's key leaves out the test patients, and a test stage's leaves out their labels."""
    trainer, dataset = inputs.study.trainer, inputs.dataset
    weights, code = inputs.initial_of(params), code_key(inputs.study.task)
    initial, backbone = weights.key, weights.backbone.key if weights.backbone else ""
    sides = [dataset.take(split.train), dataset.take(split.val)]
    content = [([sample.key for sample in samples], _owners(samples)) for samples in sides]
    setting = hash_values(code, content, inputs.classes.model_dump(exclude={"order"}), seed)
    stages: list[Stage] = []
    for index, step in enumerate(steps):
        parent, fixed = stages[-1].key if stages else None, dict(settled[index]) if settled else {}
        # Batch norm sees one worker's rows, so the number of workers is part of the result.
        start = None if step.prepares else (initial, inputs.study.resources.workers)
        wanted = trainer.features(step)
        features = FeatureSet(wanted.params, wanted.views, int(wanted.shows_image), backbone, code) if wanted else None
        key = hash_values(setting, step.params, parent, start, fixed, features and (features.key, features.views))
        stages.append(Stage(key, step, seed, initial, parent, split.train, split.val, settled=fixed, features=features))
    places = inputs.found.to_test(split.test) if inputs.found else split.test
    tested, last = inputs.pool.take(places), stages[-1].key
    key = hash_values(last, [sample.unlabelled_key for sample in tested], _owners(tested))
    test = Stage(key, Step("test", {}, _TEST_COST), seed, initial, last, test=places, features=stages[-1].features)
    return Chain(arm, split, 0, seed, {}, params, stages, test, last)


def _owners(samples: Sequence[Sample]) -> list[int]:
    return number_patients(sample.patient for sample in samples)
