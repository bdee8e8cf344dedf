"""The suspects, the learning curve and the checklist of real studies on phantoms, run without Ray."""

import json
import re
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import pytest

import gbray
from gbray.core.errors import InputError
from gbray.evaluation.comparisons import Comparison
from gbray.models.tasks import TASKS
from gbray.report.summary.learning_curve import LearningCurve, Point
from gbray.study.clock import Clock
from gbray.study.config.document import read_document
from gbray.study.config.spec import parse_study
from gbray.study.inputs import gather_inputs
from gbray.study.planning.ensembles import EnsemblePlan
from gbray.study.planning.learning_curve import CurvePlan
from gbray.study.planning.schedule import Schedule
from gbray.study.planning.search import SearchPlan
from gbray.study.reporting import writing
from gbray.study.reporting.checklist import checklist
from gbray.study.reporting.learning_curve import curve_files, measure_curve
from gbray.study.reporting.results import Results
from gbray.study.reporting.suspects import find_suspects, suspect_pictures
from gbray.study.store.code import code_key
from gbray.study.store.stages import StageStore
from gbray.study.worker import StageWorker
from gbray.tracking.store import open_client

HEAD = {"freeze": "all", "model": "test_resnet", "weights": "none", "image_size": 64, "views": 1, "epochs": 2}
MIL = {"features": "test_resnet", "weights": "none", "patch_size": 32, "inner_folds": 2, "grid": {"C": [0.01]}}
STUDIES = {
    "classify": {"params": HEAD | {"crop": False}, "ensemble": True},
    "detect": {"params": HEAD},
    "segment": {"params": HEAD, "split": {"folds": 2}},
    "mil": {"params": MIL, "split": {"test": 0.2}},
}
CYST, WRONG = "<b>*cyst*", "subject-005"


def finish(plan):
    """Says how many stages had to run."""
    inputs, task = plan.inputs, plan.study.task
    given = inputs.pool, inputs.classes, inputs.weights_by_key
    worker = StageWorker(task, TASKS[task], code_key(task), *given, plan.store, 30)
    schedule = Schedule(plan, lambda _: None)
    while work := schedule.take():
        worker.run(work.payload, lambda _: None)
        schedule.finish(work.key, None)
    return len(schedule.ran)


@pytest.fixture(scope="module")
def studied(manifest, read_csv, tmp_path_factory):
    """A task's results on phantoms with an awkward class name. For mil, one patient has the other label."""

    @cache
    def study(task):
        folder, lines = tmp_path_factory.mktemp(task), ["image,mask,patient,label"]
        for row in read_csv(manifest):
            is_swapped = task == "mil" and row["patient"] == WRONG
            label = {"cyst": "mass", "mass": "cyst"}[row["label"]] if is_swapped else row["label"]
            if task != "mil" or label != "clear":
                lines.append(",".join([row["image"], row["mask"], row["patient"], label.replace("cyst", CYST)]))
        (folder / "data.csv").write_text("\n".join(lines))
        data = {"path": str(folder / "data.csv"), "root": str(manifest.parent)}
        settings = {"task": task, "data": data, "storage": folder, **STUDIES[task]}
        inputs, store = gather_inputs(parse_study(read_document(None, (), settings))), StageStore(str(folder))
        finish(plan := EnsemblePlan(inputs, store) if inputs.recipes else SearchPlan(inputs, store))
        return Results(plan, plan.outcome)

    return study


def curve_plan(results):
    return CurvePlan(results.inputs, results.outcome.winner, results.plan.store)


@pytest.mark.parametrize("task", STUDIES)
def test_the_suspects_are_the_images_that_some_model_did_not_train_on(task, studied):
    results = studied(task)
    suspects, split = find_suspects(results), results.inputs.splits[0]
    judged = results.dataset.take(split.val + split.test) if task == "detect" else results.dataset.samples
    assert Counter(one.sample.name for one in suspects.ranked) == Counter(one.name for one in judged)
    doubts = [one.doubt for one in suspects.ranked]
    assert doubts == sorted(doubts, reverse=True) and 0 <= doubts[-1] <= doubts[0] <= 1
    assert len(suspect_pictures(results, suspects, Clock(None))) == len(suspects.foremost)
    assert not suspect_pictures(results, suspects, Clock(1))


def test_a_relabelled_patient_comes_first(studied):
    assert [one.sample.patient for one in find_suspects(studied("mil")).ranked[:2]] == [WRONG, WRONG]


@pytest.mark.parametrize("task", STUDIES)
def test_the_curve_trains_on_nested_shares_and_scores_others_outside_the_test_set(task, studied):
    results = studied(task)
    plan, test = curve_plan(results), results.inputs.splits[0].test

    def patients(indices):
        return {sample.patient for sample in results.dataset.take(indices)}

    for fold in zip(*plan.by_share.values(), strict=True):
        trains = [patients(chain.split.train) for chain in fold]
        (held_out,) = {chain.split.test for chain in fold}
        assert all(fewer <= more for fewer, more in pairwise(trains))
        assert not trains[-1] & patients(held_out) and not (trains[-1] | patients(held_out)) & patients(test)
        assert len({frozenset(one.label for one in results.dataset.take(chain.split.train)) for chain in fold}) == 1
        steps = [len(chain.split.train) * chain.stages[-1].step.epochs for chain in fold]
        assert steps == pytest.approx([steps[-1]] * len(steps), rel=0.25)
    assert finish(plan) and not finish(again := curve_plan(results))
    curve = measure_curve(plan)
    assert curve == measure_curve(again) and len(curve.points) == len(plan.by_share) > 1
    assert curve.gain.difference == pytest.approx(curve.points[-1].value - curve.points[-2].value)
    assert curve_files(curve)["learning-curve.csv"].count(b"\n") == 1 + len(curve.points)


def test_a_failure_costs_the_curve_its_share_and_says_so(studied):
    plan = curve_plan(studied("classify"))
    plan.failures[plan.by_share[1][0].stages[-1].key] = "out of memory"
    finish(plan)
    curve = measure_curve(plan)
    assert [point.share for point in curve.points] == [0.25, 0.5] and "failed for 1 of" in curve.verdict


def test_too_few_patients_give_no_curve(studied):
    results = studied("classify")
    (split,) = results.inputs.splits
    one_of_each = {results.dataset.samples[index].label: index for index in split.train}
    inputs = replace(results.inputs, splits=[replace(split, train=tuple(one_of_each.values()))])
    finish(plan := CurvePlan(inputs, results.outcome.winner, results.plan.store))
    assert "too few patients" in measure_curve(plan).verdict and not curve_files(measure_curve(plan))


@pytest.mark.parametrize(
    ("low", "high", "finding", "words"),
    [
        (0.01, 0.05, "better", "would probably help"),
        (-0.01, 0.07, "no clear difference", "may have gained up to 0.070"),
        (-0.05, -0.01, "worse", "The score fell"),
    ],
)
def test_the_sentence_claims_what_the_interval_allows(low, high, finding, words):
    points = [Point(share, size, 2 * size, 0.8, 0.7, 0.9) for share, size in ((0.25, 10), (0.5, 20), (1, 40))]
    gain = Comparison("100%", "50%", (low + high) / 2, low, high, 0.5, 1, "no clear difference", finding)
    verdict = LearningCurve("auc", "patients", "default", 4, 53, True, points, gain).verdict
    assert verdict.startswith("From 20 to 40 training patients") and words in verdict
    assert ("probably help" in verdict) == (low > 0)


@pytest.mark.parametrize("task", STUDIES)
def test_the_checklist_has_every_item_and_tells_what_ran(task, studied):
    results = studied(task)
    summary = results.summary("", "", {})
    card = writing.model_card(results, summary, results.winner)
    text = checklist(results, summary, card, find_suspects(results), None)
    items = {int(number): body for number, body in re.findall(r"### (\d+)\. .*\n([^#]*)", text)}
    assert list(items) == list(range(1, 45)) and all(body.strip() for body in items.values())
    assert not any(private in text for private in ("subject-", "phantom-", CYST))
    assert "From the run" not in items[44]
    tested = {index for split in results.inputs.splits for index in split.test}
    assert f"{len(tested)} images of {len(tested) // 2} patients" in items[21]
    assert ("weighted mean" in items[27]) == (task == "classify")
    assert ("has no test of its own" in items[32]) == (task == "segment")
    assert "only one configuration" in items[26]


def test_a_learning_curve_is_refused_under_a_time_limit():
    with pytest.raises(InputError, match="leave time_limit out"):
        gbray.run(task="classify", data="x", learning_curve=True, time_limit=60)


def test_a_study_writes_all_three_and_shares_no_name(studied, read_csv, tmp_path):
    results, out = studied("mil"), tmp_path / "out"
    finish(curve_plan(results))
    given = {"data": results.study.data.model_dump(exclude_unset=True), "storage": results.study.storage}
    summary = gbray.run(task="mil", learning_curve=True, out=out, **given, **STUDIES["mil"])
    curve = json.loads((out / "summary.json").read_text())["learning_curve"]
    values = [float(row["value"]) for row in read_csv(out / "learning-curve.csv")]
    assert values == [point["value"] for point in curve["points"]] != []
    page = (out / "report.html").read_text()
    assert f"<strong>{read_csv(out / 'suspects.csv')[0]['image']}" in page.partition("Labels to check")[2]
    shared = Path(open_client().download_artifacts(summary.run_id, "report.html", str(tmp_path))).read_text()
    assert "Labels to check" in shared and curve["verdict"] in shared and "phantom-0" not in shared
    assert "A learning curve was measured" in (out / "checklist.md").read_text()
