"""A concluded learning curve's figures."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from gbray.evaluation.calibration import Calibration
from gbray.evaluation.comparisons import compare
from gbray.report.pages.learning_plot import learning_plot
from gbray.report.pages.page import figure_files
from gbray.report.summary.learning_curve import LearningCurve, Point
from gbray.report.testing import Case, Scorer
from gbray.study.planning.chains import Chain
from gbray.study.planning.learning_curve import CurvePlan


def measure_curve(plan: CurvePlan) -> LearningCurve:
    """A share counts only if all its folds finished, so that every point is scored on the same patients."""
    dataset, metric = plan.inputs.dataset, plan.study.scoring.metric
    whole = {share: own for share, own in plan.by_share.items() if all(one.state == "finished" for one in own)}
    folds = next(iter(whole.values()), [])
    held_out = sorted(index for chain in folds for index in chain.split.test)
    points, gains = [], []
    if len(whole) > 1:
        scorer = Scorer(plan.study.scoring(plan.inputs.classes), dataset, held_out)
        scores = {share: scorer.by_seed(_cases(plan, own))[0][metric] for share, own in whole.items()}
        for share, own in whole.items():
            patients = round(fmean(_patients(plan, chain.split.train) for chain in own))
            images = round(fmean(len(chain.split.train) for chain in own))
            figure = scorer.resampling.summarise([{metric: scores[share]}])[metric]
            points.append(Point(share, patients, images, figure["value"], figure["low"], figure["high"]))
        last_two = {f"{share:.0%}": {0: scores[share]} for share in list(scores)[-2:]}
        first = plan.inputs.splits[0]
        training_share = points[-1].patients / _patients(plan, first.train + first.val)
        gains = compare(scorer.resampling, metric, last_two, reference=None, training_share=training_share)
    return LearningCurve(
        metric=metric,
        unit="patients" if dataset.has_patients else "images",
        arm=plan.original.arm,
        folds=len(folds),
        held_out=_patients(plan, held_out) if dataset.has_patients else len(held_out),
        trains_in_epochs=any(stage.step.epochs for stage in plan.original.stages),
        points=points,
        gain=gains[0] if gains else None,
        failed=sum(chain.state == "failed" for chain in plan.chains),
    )


def curve_files(curve: LearningCurve | None) -> dict[str, bytes]:
    if not (curve and curve.points):
        return {}
    return figure_files({"learning-curve": learning_plot(curve)}) | {"learning-curve.csv": curve.as_csv()}


def _cases(plan: CurvePlan, chains: Sequence[Chain]) -> list[Case]:
    """Uncalibrated, which changes no task's main metric."""
    return [
        Case.of(index, output, Calibration(), None, fold=str(chain.inner_fold))
        for chain in chains
        for index, output in zip(chain.split.test, plan.outputs(chain.test.key), strict=True)
    ]


def _patients(plan: CurvePlan, indices: Iterable[int]) -> int:
    return len({sample.patient for sample in plan.inputs.dataset.take(indices)})
