"""A concluded plan's figures, model and tables."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple
from statistics import fmean

import numpy as np

from gbray.contract import Verdict
from gbray.data.images import encode_png
from gbray.data.tables import to_csv
from gbray.evaluation import Metrics, plain
from gbray.evaluation.classification import Calls
from gbray.evaluation.intervals import Resampling
from gbray.labels import calls_by_level
from gbray.model import Card, Model
from gbray.report.page import Evidence
from gbray.report.summary import Arm, Confusion, Summary, Winner
from gbray.study.chains import Chain
from gbray.study.plan import Outcome, Plan

_RELIABLE = 0.9


class Results:
    def __init__(self, plan: Plan, outcome: Outcome) -> None:
        self.plan, self.outcome, self.inputs = plan, outcome, plan.inputs
        self.study, self.dataset = plan.study, plan.inputs.dataset
        tested = sorted({index for split in self.inputs.splits for index in split.test})
        self._column = {index: column for column, index in enumerate(tested)}
        samples, classes = self.dataset.take(tested), self.inputs.classes
        patients, labels = [sample.patient for sample in samples], [sample.label for sample in samples]
        self._resampling = Resampling(patients, labels, classes.positive, classes.negative)
        self._measured: dict[tuple[str, ...], Metrics] = {}

    def model(self) -> Model:
        winner = self.outcome.winner
        initial = self.inputs.initial[self.study.method.origin(winner.params)]
        weights = self.study.method.complete(self.plan.store.weights(winner.stages[-1].key), initial)
        seen = self.inputs.seen_before(winner.params).including(
            self.dataset.take(winner.split.train + winner.split.val)
        )
        card = Card(
            name=self.study.title,
            task=self.study.task,
            classes=self.inputs.classes,
            settings=weights.settings,
            seen=seen,
        )
        return Model(card, weights)

    def summary(self, run_id: str, out: str, stages: dict[str, int]) -> Summary:
        """With an empty `model_uri`, which comes from registering the model."""
        winner = self.outcome.winner
        return Summary(
            name=self.study.title,
            task=self.study.task,
            run_id=run_id,
            model_uri="",
            out=out,
            metric=self.study.method.metric,
            positive=self.inputs.classes.positive,
            split_by="patient" if self.dataset.has_patients else "image",
            cross_validated=len(self.inputs.splits) > 1,
            winner=Winner(winner.arm, winner.params.model_dump(mode="json"), winner.seed, self.outcome.val),
            test=self._resampling.summarise(list(self._by_seed(self.outcome.headline).values())),
            confusion=self._confusion(self.outcome.headline),
            arms={arm: self._arm(arm, chains) for arm, chains in self.outcome.finalists.items()},
            stages=stages,
        )

    def evidence(self) -> Evidence:
        split, labels = self.inputs.splits[0], sorted({sample.label for sample in self.dataset.samples})
        sides = {"train": split.train, "val": split.val, "test": split.test}
        counts = {side: Counter(sample.label for sample in self.dataset.take(rows)) for side, rows in sides.items()}
        best = self._best_chains()
        rated = {arm: self._calls(own).get("image") for arm, own in self.outcome.finalists.items() if own}
        return Evidence(
            classes=self.inputs.classes,
            headline=self._calls(self.outcome.headline),
            arms={arm: calls for arm, calls in rated.items() if calls},
            counts={side: {label: count[label] for label in labels} for side, count in counts.items()},
            curves={
                arm: [
                    (stage.step.name, record.curves) for stage, record in zip(chain.stages, chain.records, strict=True)
                ]
                for arm, chain in best.items()
            },
        )

    def illustrations(self) -> dict[str, bytes]:
        """PNG files by name, such as a GAN's samples."""
        files = {}
        for arm, chain in self._best_chains().items():
            for stage in (stage for stage in chain.stages if stage.step.prepares):
                weights, train = self.plan.store.weights(stage.key), self.dataset.take(stage.train)
                if (picture := self.study.method.illustrate(self.inputs.classes, weights, train)) is not None:
                    files[f"{stage.step.name}-samples-{arm}.png"] = encode_png(picture)
        return files

    def split_table(self) -> bytes:
        rows = [
            (*self._identity(index), seed, split.fold, side)
            for split in self.inputs.splits
            for seed in split.seeds
            for side, indices in (("train", split.train), ("val", split.val), ("test", split.test))
            for index in indices
        ]
        return to_csv(["image", "patient", "seed", "fold", "split"], sorted(rows, key=lambda row: (row[2:4], row[0])))

    def prediction_table(self) -> bytes:
        """Every test image under each arm's chosen configuration. `headline` marks the rows behind `test`."""
        names = self.inputs.classes.names
        header = ["image", "patient", "arm", "seed", "fold", "headline", "label", "prediction"]
        return to_csv([*header, *(f"p_{name}" for name in names), "detections"], list(self._prediction_rows(names)))

    def _prediction_rows(self, names: Sequence[str]) -> Iterator[list[object]]:
        for chain in (chain for chains in self.outcome.finalists.values() for chain in chains):
            source = [chain.arm, chain.seed, chain.split.fold, int(chain in self.outcome.headline)]
            for index, verdict in zip(chain.split.test, self._verdicts(chain), strict=True):
                found = "" if verdict.detections is None else json.dumps(list(map(asdict, verdict.detections)))
                said = [verdict.label, *(verdict.probabilities[name] for name in names), found]
                yield [*self._identity(index), *source, self.dataset.samples[index].label, *said]

    def _best_chains(self) -> dict[str, Chain]:
        metric = self.study.method.metric
        return {arm: max(own, key=lambda one: one.val[metric]) for arm, own in self.outcome.finalists.items() if own}

    def _tested(self, chains: Sequence[Chain]) -> tuple[list[int], list[Verdict]]:
        indices = [index for chain in chains for index in chain.split.test]
        return indices, [verdict for chain in chains for verdict in self._verdicts(chain)]

    def _calls(self, chains: Sequence[Chain]) -> dict[str, Calls]:
        """By level, with the seeds end to end. Empty for a detector, whose calls are boxes."""
        if self.inputs.classes.negative:
            return {}
        levels = defaultdict(list)
        for own in _per_seed(chains).values():
            indices, verdicts = self._tested(own)
            for level, (calls, _) in calls_by_level(self.inputs.classes, self.dataset.take(indices), verdicts).items():
                levels[level].append(astuple(calls))
        kept = [level for level in levels if level == "image" or self.dataset.has_patients]
        return {level: Calls(*map(np.concatenate, zip(*levels[level], strict=True))) for level in kept}

    def _confusion(self, chains: Sequence[Chain]) -> Confusion:
        names = self.inputs.classes.names
        return {
            level: {
                true: dict(zip(names, row, strict=True))
                for true, row in zip(names, calls.confusion().tolist(), strict=True)
            }
            for level, calls in self._calls(chains).items()
        }

    def _identity(self, index: int) -> tuple[str, str]:
        sample = self.dataset.samples[index]
        return sample.name, sample.patient if self.dataset.has_patients else ""

    def _verdicts(self, chain: Chain) -> list[Verdict]:
        return [Verdict.from_json(fields) for fields in self.plan.records[chain.test.key].verdicts]

    def _by_seed(self, chains: Sequence[Chain]) -> dict[int, Metrics]:
        """A seed's folds are pooled, so that a fold with one class still counts."""
        return {seed: self._measure(own) for seed, own in _per_seed(chains).items()}

    def _measure(self, chains: Sequence[Chain]) -> Metrics:
        key = tuple(chain.test.key for chain in chains)
        if key not in self._measured:
            indices, verdicts = self._tested(chains)
            weights = self._resampling.weights[:, [self._column[index] for index in indices]]
            samples = self.dataset.take(indices)
            metrics = self.study.method.measure(self.inputs.classes, samples, verdicts, weights)
            kept = [name for name in metrics if self.dataset.has_patients or not name.startswith("patient_")]
            self._measured[key] = {name: metrics[name] for name in kept}
        return self._measured[key]

    def _arm(self, arm: str, finalists: Sequence[Chain]) -> Arm:
        chains = [chain for chain in self.plan.chains if chain.arm == arm and chain.split.test]
        keys = {stage.key for chain in chains for stage in chain.stages[: len(chain.records)]}
        measured = self._by_seed(finalists)
        by_seed = {str(seed): plain(metrics) for seed, metrics in measured.items()}
        names = [name for name in finalists[0].val if all(name in one.val for one in finalists)] if finalists else []
        return Arm(
            val={name: fmean(chain.val[name] for chain in finalists) for name in names},
            test=self._resampling.summarise(list(measured.values())) if measured else {},
            by_seed=by_seed,
            reliable_seeds=sum(
                min(one.get("precision", 0), one.get("recall", 0)) > _RELIABLE for one in by_seed.values()
            ),
            chosen=list({id(chain.split): chain.searched for chain in finalists if chain.searched}.values()),
            compute_seconds=sum(self.plan.records[key].seconds for key in keys),
            failed=sum(chain.state == "failed" for chain in chains),
            confusion=self._confusion(finalists),
            notes=sorted({note for chain in finalists for record in chain.records for note in record.notes}),
        )


def _per_seed(chains: Sequence[Chain]) -> dict[int, list[Chain]]:
    by_seed = defaultdict(list)
    for chain in chains:
        by_seed[chain.seed].append(chain)
    return by_seed
