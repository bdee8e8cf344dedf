"""Which of a study's outputs may judge an image's label: those of the models that did not train on it."""

from gbray.report.questions.suspects import Suspects
from gbray.study.clock import Clock
from gbray.study.planning.blends import Blend
from gbray.study.planning.chains import Chain
from gbray.study.planning.selection import HeldOut, pool
from gbray.study.reporting.results import Results
from gbray.tasks.outputs import Ungraded


def find_suspects(results: Results) -> Suspects:
    """It reads stored outputs, and runs no model."""
    outcome, inputs = results.outcome, results.inputs
    chains = dict.fromkeys([*outcome.finalists[outcome.winner.arm], *outcome.headline, outcome.winner])
    outputs = pool([(part, 1) for chain in chains for part in (_validated(results, chain), _tested(results, chain))])
    if isinstance(outcome.winner, Blend):
        # The chosen recipes may have trained on only some of the inner folds.
        others = [entry.held_out for entry in outcome.winner.entries if not entry.share]
        outputs |= pool([({index: own[index] for index in own.keys() - outputs.keys()}, 1) for own in others])
    learned_before = inputs.seen if inputs.inherited else set()
    calibration = results.winner.card.calibration
    calibrated = {index: one.calibrated(calibration) for index, one in outputs.items() if index not in learned_before}
    return Suspects.of(results.dataset, calibrated, {index for split in inputs.splits for index in split.test})


def suspect_pictures(results: Results, suspects: Suspects, clock: Clock) -> dict[str, bytes]:
    """Of the foremost, by name, as long as a time limit leaves room."""
    shown = suspects.foremost if results.winner.predictor.takes_images else []
    return {one.sample.name: one.picture() for one in shown if clock.seconds_for_pictures > 0}


def _validated(results: Results, chain: Chain) -> HeldOut:
    return chain.held_out if isinstance(chain, Blend) else results.plan.held_out(chain)


def _tested(results: Results, chain: Chain) -> HeldOut:
    """On an image's own region if it has one, so that a region model's miss casts no doubt on its label."""
    cases = [case.with_drawn or case for case in results.cases([chain])] if chain.split.test else []
    return {case.index: case.raw for case in cases if not isinstance(case.raw, Ungraded)}
