"""Ensembles and time limits, with real training on phantoms."""

import json
import time
from dataclasses import replace

import numpy as np
import pytest

import gbray
from gbray.core.errors import InputError, StudyFailedError
from gbray.evaluation.calibration import Calibration
from gbray.models.tasks import TASKS
from gbray.study.clock import Clock
from gbray.study.config.document import read_document
from gbray.study.config.recipes import list_recipes
from gbray.study.config.spec import parse_study
from gbray.study.inputs import gather_inputs
from gbray.study.planning.ensembles import EnsemblePlan
from gbray.study.planning.schedule import Schedule
from gbray.study.planning.selection import Candidate, Selector
from gbray.study.reporting.results import Results
from gbray.study.store.code import code_key
from gbray.study.store.stages import StageStore
from gbray.study.worker import StageWorker
from gbray.tasks.labels import LabelScoring
from gbray.tasks.outputs import Labels

HEAD = {"freeze": "all", "model": "test_resnet", "weights": "none", "image_size": 64, "views": 3, "epochs": 2}


def study_of(*overrides, **settings):
    return parse_study(read_document(None, overrides, settings))


def start(root, clock=None, **settings):
    inputs, store = gather_inputs(study_of(storage=root, **settings)), StageStore(str(root))
    task = inputs.study.task
    given = inputs.dataset, inputs.classes, inputs.weights_by_key
    worker = StageWorker(task, TASKS[task], code_key(task), *given, store, 30)
    return Schedule(EnsemblePlan(inputs, store, clock), lambda _: None), worker


def run(schedule, worker, until=lambda ran: False):
    ran = []
    while not until(ran) and (work := schedule.take()):
        worker.run(work.payload, lambda _: None)
        schedule.finish(work.key, None)
        ran.append(work.payload)
    return ran


def member_keys(schedule):
    return {chain.stages[-1].key: share for chain, share in schedule.plan.outcome.winner.members.items()}


@pytest.mark.parametrize(("given", "seconds"), [("90", 90), ("90s", 90), ("10m", 600), ("1.5h", 5400), (45, 45)])
def test_a_limit_is_seconds_or_has_a_unit(given, seconds):
    assert study_of(task="detect", data="x", time_limit=given).time_limit == seconds


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["time_limit=soon"], "such as 90s, 10m or 2h"),
        (["time_limit=0"], "greater than 0"),
        (["time_limit=5m", "resources.workers=2"], "one worker"),
        (["time_limit=5m", "split.val=0.3"], "inner folds"),
        (["search=atuo"], "give 'auto'"),
        (["search=auto", "trials=4"], "its own list"),
        (["params.freeze=all", "params.resize=native"], "must be letterbox"),
    ],
)
def test_what_cannot_be_done_is_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        study_of("task=detect", "data=x", *overrides)


def test_who_chooses_the_recipes():
    def names(*overrides, gpus=False):
        return [one.name for one in list_recipes(study_of("task=detect", "data=x", *overrides), lambda: gpus)]

    assert names() == names("params.colour=true") != []
    assert names("params.epochs=5") == names("seeds=3") == names("split.val=0.2") == names("ensemble=false") == []
    assert set(names()) < set(names("search=auto")) == set(names("time_limit=10m")) < set(names("time_limit=2h"))
    assert names("time_limit=10m", gpus=True) == names("time_limit=2h")
    assert names("time_limit=1m", "params.model=resnet18") == ["default"]
    own = names("ensemble=true", "arms={a: {}, b: {epochs: 3}}", "search.lr=[0.1,0.01]")
    assert own == ["a-0", "b-0", "a-1", "b-1"]


@pytest.fixture(scope="module")
def finished(manifest, tiny_detector, tmp_path_factory):
    arms = {"head": HEAD, "whole": tiny_detector}
    schedule, worker = start(tmp_path_factory.mktemp("store"), task="detect", data=manifest, arms=arms, ensemble=True)
    return schedule, run(schedule, worker)


def test_every_patient_outside_the_test_set_trains_and_is_held_out_once(finished):
    schedule, ran = finished
    samples, (split,) = schedule.plan.inputs.dataset.samples, schedule.plan.inputs.splits
    heads = [stage for stage in ran if stage.train and stage.features]
    assert sorted(index for stage in heads for index in stage.val) == list(split.train)
    for stage in heads:
        sides = [{samples[index].patient for index in side} for side in (stage.train, stage.val, split.test)]
        assert sum(map(len, sides)) == len(set.union(*sides)) == 30
    extracted = [view for stage in ran for view in stage.extracts]
    assert len(extracted) == len(set(extracted)) == 3 * len(split.train) + len(split.test)


def test_the_test_figures_are_those_of_the_registered_ensemble(finished):
    plan = finished[0].plan
    results = Results(plan, plan.outcome)
    assert len(results.winner.members) >= 5 and sum(results.winner.card.shares) == pytest.approx(1)
    for case in results.cases(plan.outcome.headline):
        said = results.winner.predict(plan.inputs.dataset.samples[case.index].pixels())
        assert said.probabilities == pytest.approx(case.output.probabilities, abs=2e-3)


def test_fine_tuning_an_ensemble_takes_a_whole_network_or_else_a_head(finished, edit_manifest, tmp_path):
    plan = finished[0].plan
    heads, wholes = ([one for one in plan.chains if one.arm == arm] for arm in ("head", "whole"))
    for name, chains, freeze in (("heads", heads, "all"), ("mixed", heads + wholes, 2)):
        members = [(chain.params, plan.store.weights(chain.stages[-1].key)) for chain in chains]
        model = plan.inputs.model(members, [1] * len(chains), Calibration())
        model.save(str(tmp_path / name))
        params = {"init": str(tmp_path / name), "epochs": 1}
        schedule, worker = start(
            tmp_path / "store", task="detect", data=edit_manifest(dict), params=params, ensemble=True
        )
        stage = run(schedule, worker, lambda ran: any(one.train for one in ran))[-1]
        assert stage.step.params["freeze"] == freeze and worker.store.record(stage.key)
        assert stage.initial == model.members[0 if name == "heads" else len(heads)].key


@pytest.mark.parametrize("limit", [None, 600])
def test_changing_the_test_labels_changes_no_member(limit, edit_manifest, tmp_path):
    def members(swaps, stages):
        def change(row):
            is_tested = row["patient"] > "subject-023"
            label = {"cyst": "mass", "mass": "cyst"}.get(row["label"]) if swaps and is_tested else row["label"]
            return row["label"] != "clear" and row | {"label": label, "split": "test" if is_tested else "train"}

        arms = {"head": HEAD, "wide": HEAD | {"image_size": 96}}
        study = {"name": "labels", "task": "classify", "arms": arms, "ensemble": True, "time_limit": limit}
        schedule, worker = start(tmp_path, data=edit_manifest(change), **study)
        ran = run(schedule, worker, lambda ran: sum(bool(stage.test) for stage in ran) == stages)
        if schedule.plan.outcome is None:
            schedule.plan.close()
        return member_keys(schedule), ran

    (before, _), (after, ran) = members(False, 3 if limit else 100), members(True, 100)
    assert before == after and not ran
    assert len(before) == 3 if limit else len(before) >= 5


def test_a_stage_short_of_time_runs_its_whole_schedule_in_fewer_epochs_and_is_kept_apart(
    manifest, tiny_detector, tmp_path
):
    settings = {"task": "detect", "data": manifest, "params": tiny_detector | {"epochs": 5000}}
    schedule, worker = start(tmp_path, Clock(18), time_limit=18, **settings)
    stage, reports = schedule.take().payload, []
    worker.run(stage, reports.append)
    assert worker.store.record(stage.key) is None and worker.store.record(stage.hurried_key).hurried
    assert 1 < len(reports) < 500 and reports[-1]["progress"] > 0.5
    schedule.finish(stage.key, None)
    run(schedule, worker)
    again, _ = start(tmp_path, Clock(18), time_limit=18, **settings)
    assert not again.wanted and member_keys(again) == member_keys(schedule) == {stage.hurried_key: 1}


def test_a_limit_too_short_for_any_model_says_so_and_registers_nothing(manifest, tiny_detector):
    with pytest.raises(StudyFailedError, match=r"no model finished within 2 s.*Give a longer limit"):
        gbray.run(task="detect", name="too-short", data=manifest, params=tiny_detector, time_limit=2)
    with pytest.raises(InputError, match="neither a model folder nor a registered model"):
        gbray.load("too-short")


def test_the_command_ends_by_itself_with_a_model_and_a_second_one_replays_it(command, home, manifest, tmp_path):
    slow = {"model": "paper-cnn", "image_size": 96, "epochs": 50_000}
    study = {"task": "classify", "name": "limited", "data": str(manifest), "params": {"crop": False}}
    # With the heads stored, there is a model however slow this machine is.
    run(*start(home, **study, arms={"head": HEAD}, ensemble=True))
    file = tmp_path / "study.yaml"
    file.write_text(json.dumps(study | {"arms": {"head": HEAD, "slow": slow, "never": slow | {"lr": 0.1}}}))
    summaries = []
    for out in (tmp_path / "first", tmp_path / "second"):
        done = command("gbray", "run", file, "time_limit=30", "--out", out)
        assert done.returncode == 0, done.stderr
        summaries.append(json.loads((out / "summary.json").read_text()))
    first, second = summaries
    tried = {one["name"]: one for one in first["ensemble"]["tried"]}
    assert tried["head"]["models"] == 5
    assert "never" in first["ensemble"]["unfinished"] or tried["never, cut short"]["shortened"]
    assert second["stages"]["run"] == 0
    assert all(first[name] == second[name] for name in ("model_uri", "test", "ensemble"))
    page = (tmp_path / "first/report.html").read_text()
    assert "What was tried" in page and "Within a time limit of 30 s" in page


def test_with_folds_each_split_chooses_for_itself_and_the_model_learns_from_all(edit_manifest, tmp_path):
    data = edit_manifest(lambda row: row["label"] != "clear" and row)
    arms = {"mean": {}, "bayes": {"method": "sil-naive-bayes"}}
    params = {"features": "paper", "patch_size": 16}
    schedule, worker = start(
        tmp_path, task="mil", data=data, params=params, arms=arms, ensemble=True, split={"folds": 3}
    )
    run(schedule, worker)
    outcome = schedule.plan.outcome
    assert [one.split.fold for one in outcome.headline] == ["0", "1", "2"]
    assert all(one.split.test == blend.split.test for blend in outcome.headline for one in blend.members)
    assert all(len(one.split.train) == 48 for one in outcome.winner.members)
    summary = Results(schedule.plan, outcome).summary("", "", {})
    assert len(summary.folds) == 3 and len(summary.group_table()) == 10


def test_selection_takes_unlike_members_that_help_and_leaves_noise_and_twins(phantoms):
    samples = [sample for sample in phantoms.samples if sample.marks] * 20
    samples = [replace(sample, patient=str(number)) for number, sample in enumerate(samples)]
    classes, random = LabelScoring.find_classes(replace(phantoms, samples=samples), "mass"), np.random.default_rng(0)
    truth = np.array([sample.label == "mass" for sample in samples])

    def candidate(family, signal, count=None):
        chances = 1 / (1 + np.exp(-signal * (truth - 0.5) - random.normal(size=len(truth))))
        return Candidate(family, 1, {at: Labels(classes, np.array([1 - p, p])) for at, p in enumerate(chances[:count])})

    good, better, partial, noise = candidate("a", 1.4), candidate("b", 1.8), candidate("c", 1.4, 400), candidate("d", 0)
    chosen = Selector(LabelScoring(classes), samples).select([noise, good, replace(better), better, partial])
    assert chosen[0].family == "b" and sorted(one.family for one in chosen) == ["a", "b", "c"]


def test_the_clock_keeps_time_for_the_report():
    clock = Clock(600, time.time() - 100)
    clock.set_aside_for_closing()
    assert clock.seconds_to_train == pytest.approx(600 - 100 - 8 - 15.3, abs=1)
