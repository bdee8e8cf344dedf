"""Rungs and stored features, with the real worker and store, and this process in the place of Ray."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from gbray.models.tasks import TASKS
from gbray.study.config.document import read_document
from gbray.study.config.spec import parse_study
from gbray.study.inputs import gather_inputs
from gbray.study.planning.schedule import Schedule
from gbray.study.planning.search import SearchPlan
from gbray.study.store.code import PACKAGE, code_key
from gbray.study.store.stages import StageStore
from gbray.study.store.usage import StoreUsage, remove_all
from gbray.study.worker import StageWorker
from gbray.tasks.trainer import Features, Fitted
from gbray.tasks.weights import Weights

CNN = {"model": "paper-cnn", "image_size": 96, "crop": False}


def start(root, **settings):
    inputs = gather_inputs(parse_study(read_document(None, [], settings | {"storage": root})))
    name, store = inputs.study.task, StageStore(str(root))
    initial = inputs.weights_by_key
    worker = StageWorker(name, TASKS[name], code_key(name), inputs.dataset, inputs.classes, initial, store, 30)
    return Schedule(SearchPlan(inputs, store), lambda _: None), worker


def run(schedule, worker, limit=1000):
    """The stages that ran, and how many epochs they trained."""
    ran, reports = [], []
    while len(ran) < limit and (work := schedule.take()):
        worker.run(work.payload, reports.append)
        schedule.finish(work.key, None)
        ran.append(work.payload)
    return ran, len(reports)


@pytest.mark.parametrize("task", ["detect", "classify"])
def test_a_run_cut_into_rungs_gives_the_weights_of_an_uncut_one(task, manifest, tiny_detector, tmp_path):
    params = (tiny_detector if task == "detect" else CNN) | {"epochs": 5}
    schedule, worker = start(tmp_path / "cut", task=task, data=manifest, params=params)
    stage, reports = schedule.take().payload, []
    for part in (stage.rung(0.2), stage.rung(0.6), stage):
        worker.run(part, reports.append)
    uncut = replace(worker, store=StageStore(str(tmp_path / "uncut")))
    uncut.run(stage, lambda _: None)
    assert [report["progress"] for report in reports] == [0.2, 0.4, 0.6, 0.8, 1]
    assert worker.store.weights(stage.key).key == uncut.store.weights(stage.key).key
    assert not worker.store.record(stage.key).resumed and worker.store.load_checkpoint(stage.key) is None

    uncut.run(stage.rung(0.6), reports.append)
    cut, derived = (store.record(stage.rung(0.6).key) for store in (worker.store, uncut.store))
    assert len(reports) == 5 and [one["fitness"] for one in derived.curves] == [one["fitness"] for one in cut.curves]


def test_a_search_that_is_stopped_after_every_few_rungs_ends_with_the_same_winner(manifest, tmp_path):
    study = {"task": "classify", "data": manifest, "params": CNN | {"epochs": 6}, "trials": 4}
    study["search"] = {"lr": {"loguniform": [1e-4, 1e-2]}}
    whole, worker = start(tmp_path / "whole", **study)
    _, epochs = run(whole, worker)
    assert epochs == 4 * 2 + 2 * 2 + 2
    for _ in range(3):
        pieces, other = start(tmp_path / "pieces", **study)
        run(pieces, other, limit=3)
    key = whole.plan.outcome.winner.stages[-1].key
    assert pieces.plan.outcome.winner.stages[-1].key == key
    assert other.store.weights(key).key == worker.store.weights(key).key


def test_one_more_image_gets_its_features_alone_and_a_new_label_needs_none(edit_manifest, read_csv, manifest, tmp_path):
    def extracted(change, **more):
        data = edit_manifest(lambda row: row["label"] != "clear" and change(row))
        params = {"features": "test_resnet", "weights": "none", "patch_size": 16}
        schedule, worker = start(tmp_path / "store", task="mil", data=data, params=params, split={"test": 0.3}, **more)
        ran, _ = run(schedule, worker)
        assert schedule.plan.outcome.val > 0
        return [worker.dataset.samples[index].name for stage in ran for index, _ in stage.extracts]

    first, *others = [row["image"] for row in read_csv(manifest) if row["label"] != "clear"]
    assert sorted(extracted(lambda row: row["image"] != first and row)) == others
    assert extracted(lambda row: row) == [first]
    assert extracted(lambda row: row | {"label": row["label"].upper()}, name="other", seeds=[1]) == []
    remove_all(StoreUsage(str(tmp_path / "store")).unneeded(days=0))
    assert not list(tmp_path.glob("store/features/*/*"))
    assert len(extracted(lambda row: row)) == len(others) + 1


def test_a_job_gets_each_view_of_its_own_samples(manifest, tmp_path, monkeypatch):
    trainer, jobs = TASKS["classify"].trainer, []
    monkeypatch.setattr(trainer, "features", lambda params: Features({}, views=2))
    monkeypatch.setattr(trainer, "extract", lambda _, __, views: [one.pixels()[0] + view for one, view in views])
    monkeypatch.setattr(trainer, "fit", lambda job: jobs.append(job) or Fitted(Weights({}), 1, {"auc": 1}))
    schedule, worker = start(tmp_path, task="classify", data=manifest, params=CNN)
    while not jobs:
        run(schedule, worker, limit=1)
    for sample in (*jobs[0].train, *jobs[0].val):
        assert np.array_equal(sample.view_features, [sample.pixels()[0], sample.pixels()[0] + 1])


@pytest.mark.parametrize(
    ("file", "line", "changes"),
    [
        ("training/loop.py", '# A comment\n"""and a docstring"""', False),
        ("data/formats/annotations/coco.py", "MORE = 1", False),
        ("mil/fitting.py", "MORE = 1", False),
        ("training/loop.py", "MORE = 1", True),
        ("detect/objective.py", "MORE = 1", True),
    ],
)
def test_only_code_that_decides_a_result_is_in_its_key(file, line, changes, tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "gbray")
    (package / file).write_text(f"{(package / file).read_text()}\n{line}\n")
    assert (code_key("detect", package) != code_key("detect")) == changes
