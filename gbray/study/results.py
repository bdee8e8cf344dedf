"""A concluded plan's figures, model and tables."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from statistics import fmean

from gbray.contract import Verdict
from gbray.data.tables import to_csv
from gbray.evaluation import Metrics, plain
from gbray.evaluation.intervals import patient_weights, summarise
from gbray.model import Card, Model
from gbray.report.page import Evidence
from gbray.report.summary import Arm, Summary, Winner
from gbray.study.chains import Chain
from gbray.study.plan import Outcome, Plan

_RELIABLE = 0.9


class Results:
    def __init__(self, plan: Plan, outcome: Outcome) -> None:
        self.plan, self.outcome, self.inputs = plan, outcome, plan.inputs
        self.study, self.dataset = plan.study, plan.inputs.dataset
        tested = sorted({index for split in self.inputs.splits for index in split.test})
        self._column = {index: column for column, index in enumerate(tested)}
        self._weights = patient_weights([sample.patient for sample in self.dataset.take(tested)])
        self._measured: dict[tuple[str, ...], Metrics] = {}

    def model(self) -> Model:
        winner = self.outcome.winner
        weights = self.plan.store.weights(winner.stages[-1].key)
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
            test=summarise(list(self._by_seed(self.outcome.headline).values())),
            arms={arm: self._arm(arm, chains) for arm, chains in self.outcome.finalists.items()},
            stages=stages,
        )

    def evidence(self) -> Evidence:
        split, labels = self.inputs.splits[0], sorted({sample.label for sample in self.dataset.samples})
        sides = {"train": split.train, "val": split.val, "test": split.test}
        counts = {side: Counter(sample.label for sample in self.dataset.take(rows)) for side, rows in sides.items()}
        metric = self.study.method.metric
        best = {arm: max(own, key=lambda one: one.val[metric]) for arm, own in self.outcome.finalists.items() if own}
        return Evidence(
            counts={side: {label: count[label] for label in labels} for side, count in counts.items()},
            curves={
                arm: [
                    (stage.step.name, record.curves) for stage, record in zip(chain.stages, chain.records, strict=True)
                ]
                for arm, chain in best.items()
            },
        )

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

    def _identity(self, index: int) -> tuple[str, str]:
        sample = self.dataset.samples[index]
        return sample.name, sample.patient if self.dataset.has_patients else ""

    def _verdicts(self, chain: Chain) -> list[Verdict]:
        return [Verdict.from_json(fields) for fields in self.plan.records[chain.test.key].verdicts]

    def _by_seed(self, chains: Sequence[Chain]) -> dict[int, Metrics]:
        """A seed's folds are pooled, so that a fold with one class still counts."""
        by_seed = defaultdict(list)
        for chain in chains:
            by_seed[chain.seed].append(chain)
        return {seed: self._measure(own) for seed, own in by_seed.items()}

    def _measure(self, chains: Sequence[Chain]) -> Metrics:
        key = tuple(chain.test.key for chain in chains)
        if key not in self._measured:
            indices = [index for chain in chains for index in chain.split.test]
            verdicts = [verdict for chain in chains for verdict in self._verdicts(chain)]
            weights = self._weights[:, [self._column[index] for index in indices]]
            samples = self.dataset.take(indices)
            self._measured[key] = self.study.method.measure(self.inputs.classes, samples, verdicts, weights)
        return self._measured[key]

    def _arm(self, arm: str, finalists: Sequence[Chain]) -> Arm:
        chains = [chain for chain in self.plan.chains if chain.arm == arm and chain.split.test]
        keys = {stage.key for chain in chains for stage in chain.stages[: len(chain.records)]}
        measured = self._by_seed(finalists)
        by_seed = {str(seed): plain(metrics) for seed, metrics in measured.items()}
        names = [name for name in finalists[0].val if all(name in one.val for one in finalists)] if finalists else []
        return Arm(
            val={name: fmean(chain.val[name] for chain in finalists) for name in names},
            test=summarise(list(measured.values())) if measured else {},
            by_seed=by_seed,
            reliable_seeds=sum(
                min(one.get("precision", 0), one.get("recall", 0)) > _RELIABLE for one in by_seed.values()
            ),
            chosen=list({id(chain.split): chain.searched for chain in finalists if chain.searched}.values()),
            compute_seconds=sum(self.plan.records[key].seconds for key in keys),
            failed=sum(chain.state == "failed" for chain in chains),
        )
