"""A concluded plan's calibrated models and their figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean

import numpy as np

from gbray.data.dataset import Sample
from gbray.data.splits import Split
from gbray.evaluation import Metrics, plain
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.comparisons import Comparison, compare
from gbray.evaluation.familiarity import Familiarity, fit_familiarity
from gbray.evaluation.intervals import number_patients
from gbray.models.model import Model
from gbray.report.subgroups.measuring import measure_subgroups
from gbray.report.summary.ensemble import EnsembleRecord, Tried
from gbray.report.summary.study import Arm, Summary, Winner
from gbray.report.testing import Case, Scorer, unfamiliar_share
from gbray.study.planning.blends import Blend
from gbray.study.planning.chains import Chain
from gbray.study.planning.plan import Outcome, Plan
from gbray.study.planning.selection import Selector
from gbray.study.reporting.flaws import find_flaws
from gbray.tasks.outputs import Output, Ungraded

_RELIABLE = 0.9
_MOST_ARMS_IN_ALL_PAIRS = 4


class Results:
    def __init__(self, plan: Plan, outcome: Outcome) -> None:
        self.plan, self.outcome, self.inputs = plan, outcome, plan.inputs
        self.study, self.dataset, self.classes = plan.study, plan.inputs.dataset, plan.inputs.classes
        tested = sorted({index for split in self.inputs.splits for index in split.test})
        self.scoring = self.study.scoring(self.classes)
        self.scorer = Scorer(self.scoring, self.dataset, tested)
        self._familiarities: dict[Split, Familiarity | None] = {}
        self._held_outs: dict[Chain, tuple[list[Sample], list[Output]]] = {}
        self._cases: dict[Chain, list[Case]] = {}

    @cached_property
    def winner(self) -> Model:
        chain = self.outcome.winner
        seen = self._plain_winner.card.seen.including(self.dataset.take(chain.split.train + chain.split.val))
        return self._plain_winner.with_card(seen=seen, familiarity=self._familiarity(chain.split))

    def model_of(self, chain: Chain) -> Model:
        """Calibrated, but with no record of what it has seen."""
        members = [(one.params, self.plan.store.weights(one.stages[-1].key)) for one in chain.members]
        model = self.inputs.model(members, list(chain.members.values()), self._calibration(chain))
        if found := self.inputs.found:
            return replace(model, region_model=found.models[chain.split.test]).with_card(region_classes=found.classes)
        return model

    def cases(self, chains: Sequence[Chain]) -> list[Case]:
        for chain in (chain for chain in chains if chain not in self._cases):
            self._cases[chain] = list(self._test_cases(chain))
        return [case for chain in chains for case in self._cases[chain]]

    def summary(self, run_id: str, out: str, stages: dict[str, int]) -> Summary:
        """With an empty `model_uri`, which comes from registering the model."""
        winner, headline = self.outcome.winner, self.cases(self.outcome.headline)
        measured = {arm: self.scorer.by_seed(self.cases(own)) for arm, own in self.outcome.finalists.items()}
        arms = {arm: self._arm(arm, own, measured[arm]) for arm, own in self.outcome.finalists.items()}
        scores = {title: arm.val.get(self.scoring.metric) for title, arm in arms.items()}
        later = list(arms)[list(arms).index(winner.arm) + 1 :]
        tied, params = (
            [title for title in later if scores[title] == scores[winner.arm]],
            winner.params.model_dump(mode="json"),
        )
        return Summary(
            name=self.study.title,
            task=self.study.task,
            run_id=run_id,
            model_uri="",
            out=out,
            metric=self.study.scoring.metric,
            positive=self.classes.positive,
            split_by="patient" if self.dataset.has_patients else "image",
            cross_validated=len(self.inputs.splits) > 1,
            sensitivity=self.study.sensitivity,
            winner=Winner(winner.arm, params, winner.seed, self.outcome.val, self.winner.needs_mask, tied),
            test=self.scorer.figures(headline),
            confusion=self.scorer.confusion(headline),
            unfamiliar=unfamiliar_share(headline),
            sites=self.scorer.by_site(headline),
            arms=arms,
            comparisons=self._comparisons(measured),
            stages=stages,
            flaws=find_flaws(
                self.winner,
                self.outcome.val,
                *self.held_out(winner),
                self.dataset.take(winner.split.train),
                bool(self.study.time_limit),
            ),
            folds=self.scorer.by_fold(headline) if len(self.inputs.splits) > 1 else [],
            remarks=self.scorer.remarks,
            unit=self.scoring.unit(self.dataset.samples),
            readings=self.scorer.readings(headline),
            size_errors=self.scorer.size_errors(headline),
            region=self.scorer.regions(headline) if self.inputs.found else None,
            subgroups=measure_subgroups(self.scorer, headline, self.study.subgroups),
            time_limit=self.study.time_limit,
            ensemble=self._ensemble(winner) if isinstance(winner, Blend) else None,
        )

    @cached_property
    def _plain_winner(self) -> Model:
        return self.model_of(self.outcome.winner)

    @cached_property
    def _appearances(self) -> np.ndarray:
        """Each is a function of its own image alone."""
        return self._plain_winner.predictor.appearances(self.dataset.samples)

    def _familiarity(self, split: Split) -> Familiarity | None:
        if split not in self._familiarities:
            patients = number_patients(sample.patient for sample in self.dataset.take(split.train))
            train, val = (self._appearances[list(side)] for side in (split.train, split.val))
            self._familiarities[split] = fit_familiarity(train, val, patients)
        return self._familiarities[split]

    def _calibration(self, chain: Chain) -> Calibration:
        return self.scoring.calibrate(*self.held_out(chain), self.study.sensitivity)

    def held_out(self, chain: Chain) -> tuple[list[Sample], list[Output]]:
        """Its members' outputs on the images that each did not train on. A refit has none, so it takes its folds'."""
        if chain not in self._held_outs:
            sources = [chain.held_out if isinstance(chain, Blend) else self.plan.held_out(chain)]
            if not sources[0]:
                alike = [one for one in self.outcome.finalists[chain.arm] if one.searched == chain.searched]
                sources = list(map(self.plan.held_out, alike))
            samples = self.dataset.take(index for source in sources for index in source)
            self._held_outs[chain] = samples, [output for source in sources for output in source.values()]
        return self._held_outs[chain]

    def _test_cases(self, chain: Chain) -> Iterator[Case]:
        calibration, familiarity, test = self._calibration(chain), self._familiarity(chain.split), chain.split.test
        flags = familiarity.flags(self._appearances[list(test)]).tolist() if familiarity else [None] * len(test)
        each = zip(*(self.plan.outputs(member.test.key) for member in chain.members), strict=True)
        means = (self.scoring.output.mean(own, list(chain.members.values())) for own in each)
        raw, samples, found = (
            dict(zip(chain.test.test, means, strict=True)),
            self.inputs.pool.samples,
            self.inputs.found,
        )
        for index, flag in zip(test, flags, strict=True):
            rest = calibration, flag, chain.seed, chain.split.fold
            place = found.places[test].get(index) if found else index
            case = Case.of(index, Ungraded.among(self.classes) if place is None else raw[place], *rest)
            if found and index in found.drawn:
                case = case.beside(Case.of(index, raw[index], *rest), samples[index], samples[place] if place else None)
            yield case

    def _ensemble(self, winner: Blend) -> EnsembleRecord:
        selector = Selector(self.scoring, self.dataset.samples)
        tried = [
            Tried(
                name=entry.name,
                recipe=self.study.trainer.recipe(entry.chains[0].params),
                models=len(entry.chains),
                shortened=sum(any(record.hurried for record in chain.records) for chain in entry.chains),
                held_out=selector.score(entry.held_out),
                held_out_images=len(entry.held_out),
                share=entry.share,
                seconds=sum(chain.seconds for chain in entry.chains),
            )
            for entry in winner.entries
        ]
        finished = {chain.arm for entry in winner.entries for chain in entry.chains}
        # A recipe that came to the same as another was trained as that one.
        trained = {repr(self.inputs.params_of(arm, {}, winner.split)) for arm in finished}
        unfinished = [
            arm for arm in self.study.arms if repr(self.inputs.params_of(arm, {}, winner.split)) not in trained
        ]
        gains = []
        if len(winner.members) > 1:
            blends = [one for one in self.outcome.headline if isinstance(one, Blend)]
            alone = [replace(one.entries[0].chains[0], seed=one.seed) for one in blends]
            sides = {"alone": alone, "ensemble": self.outcome.headline}
            gains = self._comparisons({name: self.scorer.by_seed(self.cases(own)) for name, own in sides.items()})
        return EnsembleRecord(tried, unfinished, winner.gain, gains[0] if gains else None)

    def _comparisons(self, measured: dict[str, dict[int, Metrics]]) -> list[Comparison]:
        """Every pair of a few arms. Many are each set against the first, which keeps the correction small."""
        metric, splits = self.study.scoring.metric, self.inputs.splits
        arms = {arm: {seed: own[seed][metric] for seed in own} for arm, own in measured.items() if own}
        reference = None if len(arms) <= _MOST_ARMS_IN_ALL_PAIRS else next(iter(arms))
        owners = np.array(number_patients(sample.patient for sample in self.dataset.samples))
        trained = fmean(len(set(owners[list(split.train)])) for split in splits)
        share = trained / len(set(owners)) if len(splits) > 1 else None
        return compare(self.scorer.resampling, metric, arms, reference=reference, training_share=share)

    def _arm(self, arm: str, finalists: Sequence[Chain], measured: dict[int, Metrics]) -> Arm:
        chains = [chain for chain in self.plan.chains if (chain.arm == arm or self.inputs.recipes) and chain.split.test]
        seconds: dict[str, float] = {}
        for chain in chains:
            for stage, record in zip(chain.stages, chain.progress, strict=False):
                seconds[stage.key] = max(record.seconds, seconds.get(stage.key, 0))
        by_seed = {str(seed): plain(metrics) for seed, metrics in measured.items()}
        names = [name for name in finalists[0].val if all(name in one.val for one in finalists)] if finalists else []
        return Arm(
            val={name: fmean(chain.val[name] for chain in finalists) for name in names},
            test=self.scorer.resampling.summarise(list(measured.values())) if measured else {},
            by_seed=by_seed,
            reliable_seeds=sum(
                min(one.get("precision", 0), one.get("recall", 0)) > _RELIABLE for one in by_seed.values()
            ),
            chosen=list({id(chain.split): chain.searched for chain in finalists if chain.searched}.values()),
            compute_seconds=sum(seconds.values()),
            failed=sum(chain.state == "failed" for chain in chains),
            confusion=self.scorer.confusion(self.cases(finalists)) if finalists else {},
            notes=sorted(
                {
                    note
                    for one in finalists
                    for chain in one.members
                    for record in chain.records
                    for note in record.notes
                }
            ),
        )
