"""A study's figures, pictures and tables."""

import time
from dataclasses import asdict, replace
from typing import Any

from matplotlib.figure import Figure

from gbray.data.pixels.images import encode_png
from gbray.data.tables import to_csv
from gbray.report.pages.errors import MOST_ERRORS, ShownError, show_error
from gbray.report.pages.plots import arms_plot, search_plot, training_plot
from gbray.report.summary.figures import figure_table
from gbray.report.summary.study import Summary
from gbray.study.clock import Clock
from gbray.study.planning.blends import Blend
from gbray.study.planning.chains import Chain
from gbray.study.reporting.results import Results

_LEAST_SECONDS_A_MAP = 2.0
_TRIAL_COLUMNS = ("arm", "fold", "trial", "seed", "outcome", "val", "seconds", "epochs")


def trainings(results: Results) -> dict[str, tuple[str, Figure]]:
    """By file name, a caption and the curves of each arm's best run on validation."""
    plots = {}
    for arm, chain in _best_chains(results).items():
        stages = [(stage.step, record.curves) for stage, record in zip(chain.stages, chain.records, strict=True)]
        # A GAN's losses have a scale of their own, so they get their own plot.
        for kind, title, prepares in (("training", "Training", False), ("gan", "The GAN", True)):
            if curves := [(step.name, points) for step, points in stages if points and step.prepares == prepares]:
                zoomed = " Each stage is validated on its own view." if len(curves) > 1 else ""
                plots[f"{kind}-{arm}"] = f"{title} of '{arm}', seed {chain.seed}.{zoomed}", training_plot(curves)
    return plots


def study_plots(results: Results, summary: Summary) -> dict[str, Figure]:
    plots = {}
    if results.study.search:
        plots["search"] = search_plot(_trials(results), list(results.study.search), summary.metric)
    charts = {
        arm: results.scorer.charts(results.cases(own))[0] for arm, own in results.outcome.finalists.items() if own
    }
    if len(charts) > 1 or len(summary.seed_table()) > 1:
        positive, first = summary.positive, next(iter(charts.values()))
        lines = {arm: chart.lines[positive] for arm, chart in charts.items() if positive in chart.lines}
        plots["arms"] = arms_plot(summary.arms, summary.metric, replace(first, lines=lines))
    return plots


def worst_errors(results: Results, clock: Clock) -> list[ShownError]:
    """Each is explained by the model that made it, as long as a time limit leaves room for one more."""
    if not results.winner.predictor.takes_images:
        return []
    headline = results.outcome.headline
    worst = results.scorer.worst(results.cases(headline), MOST_ERRORS)
    shown: dict[int, ShownError] = {}
    slowest = _LEAST_SECONDS_A_MAP
    for chain in headline:
        if own := [case for case in worst if case.seed == chain.seed and case.index in chain.split.test]:
            model = results.winner if chain is results.outcome.winner else results.model_of(chain)
            for case in own:
                started, has_time = time.monotonic(), clock.seconds_for_pictures > 2 * slowest
                sample = results.dataset.samples[case.index]
                shown[case.index] = show_error(model if has_time else None, sample, case.output)
                slowest = max(slowest, time.monotonic() - started)
    return [shown[case.index] for case in worst]


def illustrations(results: Results) -> dict[str, bytes]:
    """PNG files by name, such as a GAN's samples."""
    files = {}
    for arm, chain in _best_chains(results).items():
        for stage in (stage for stage in chain.stages if stage.step.prepares):
            weights, train = results.plan.store.weights(stage.key), results.dataset.take(stage.train)
            if (picture := results.study.trainer.illustrate(results.classes, weights, train)) is not None:
                files[f"{stage.step.name}-samples-{arm}.png"] = encode_png(picture)
    return files


def study_tables(results: Results, summary: Summary) -> dict[str, bytes]:
    headline, columns = results.outcome.headline, [*_TRIAL_COLUMNS, *results.study.search]
    tested = [
        ((chain.arm, chain.seed, chain.split.fold, int(chain in headline)), results.cases([chain]))
        for chains in results.outcome.finalists.values()
        for chain in chains
    ]
    seeds = [
        (title, seed, name, value)
        for title, arm in summary.arms.items()
        for seed, figures in arm.by_seed.items()
        for name, value in figures.items()
    ]
    compared = [
        asdict(one) | {"sentence": text} for one, text in zip(summary.comparisons, summary.sentences, strict=False)
    ]
    return {
        "split.csv": _split_table(results),
        "predictions.csv": results.scorer.table(["arm", "seed", "fold", "headline"], tested),
        "arms.csv": to_csv(*figure_table("arm", {title: arm.test for title, arm in summary.arms.items()})),
        "seeds.csv": to_csv(["arm", "seed", "metric", "value"], seeds),
        "trials.csv": to_csv(columns, [[trial.get(column) for column in columns] for trial in _trials(results)]),
        "comparisons.csv": to_csv(list(compared[0]) if compared else ["arm"], [list(one.values()) for one in compared]),
    }


def _split_table(results: Results) -> bytes:
    rows = [
        (sample.name, sample.patient if results.dataset.has_patients else "", seed, split.fold, side)
        for split in results.inputs.splits
        for seed in split.seeds
        for side, indices in (("train", split.train), ("val", split.val), ("test", split.test))
        for sample in results.dataset.take(indices)
    ]
    return to_csv(["image", "patient", "seed", "fold", "split"], sorted(rows, key=lambda row: (row[2:4], row[0])))


def _trials(results: Results) -> list[dict[str, Any]]:
    trials = []
    for chain in (chain for chain in results.plan.chains if chain.split.test):
        val = chain.val.get(results.study.scoring.metric) if chain.progress else None
        epochs = sum(len(record.curves) for record in chain.progress)
        values = chain.arm, chain.split.fold, chain.trial, chain.seed, chain.state, val, round(chain.seconds, 2), epochs
        trials.append(chain.searched | dict(zip(_TRIAL_COLUMNS, values, strict=True)))
    return trials


def _best_chains(results: Results) -> dict[str, Chain]:
    metric, winner = results.study.scoring.metric, results.outcome.winner
    if isinstance(winner, Blend):
        return {chain.arm: chain for chain in reversed(winner.members)}
    return {arm: max(own, key=lambda one: one.val[metric]) for arm, own in results.outcome.finalists.items() if own}
