"""What MLflow is told of trials and winners, the registry's aliases, and where a store keeps its files."""

import shutil
import threading
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest

import gbray
from gbray.models.tasks import TASKS
from gbray.study import tracker as tracker_module
from gbray.study.config.document import read_document
from gbray.study.config.spec import parse_study
from gbray.study.inputs import gather_inputs
from gbray.study.planning.schedule import Schedule
from gbray.study.planning.search import SearchPlan
from gbray.study.store.code import code_key
from gbray.study.store.stages import StageStore
from gbray.study.tracker import Tracker
from gbray.study.worker import StageWorker
from gbray.tracking import registry, ui
from gbray.tracking.runs import StudyRun
from gbray.tracking.store import artifact_root, open_client, search_runs
from gbray.tracking.trials import Epoch, Trial

TINY = {"model": "paper-cnn", "image_size": 96, "crop": False, "equalize": "none"}


@pytest.fixture
def register(trained):
    def register(name, key, **options):
        run = StudyRun(name, key, {})
        return registry.register(run.client, run.id, trained("mil").with_card(name=name), "", {}, [], **options)

    return register


@pytest.fixture
def own_home(home, tmp_path, monkeypatch):
    """A copy of the tests' database, as making its tables takes seconds."""
    open_client()
    (tmp_path / "first é").mkdir()
    shutil.copy(home / "mlflow.db", tmp_path / "first é")
    monkeypatch.setenv("GBRAY_HOME", str(tmp_path / "first é"))
    return tmp_path / "first é"


def snapshot(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def trial_runs(run):
    return {one.info.run_name: one for one in search_runs(run.client, run.experiment, "tags.kind = 'trial'")}


def curve(run, name, metric="curves/train_loss"):
    points = run.client.get_metric_history(trial_runs(run)[name].info.run_id, metric)
    return sorted((point.step, point.value) for point in points)


def stored_curve(chain):
    return list(enumerate((point["train_loss"] for record in chain.progress for point in record.curves), 1))


@pytest.fixture
def start(manifest, tmp_path, monkeypatch):
    """A study's parts without Ray. It checkpoints, and sends curves, after every epoch."""
    monkeypatch.setattr(tracker_module, "_SECONDS_BETWEEN_LIVE_CURVES", 0)
    monkeypatch.setattr("gbray.study.worker._MOST_TIME_SPENT_SAVING", float("inf"))

    def start(name, task="classify", **settings):
        settings |= {"name": name, "task": task, "data": manifest, "storage": tmp_path}
        inputs, store = gather_inputs(parse_study(read_document(None, [], settings))), StageStore(str(tmp_path))
        given = code_key(task), inputs.pool, inputs.classes, inputs.weights_by_key, store
        tracker = Tracker(inputs)
        schedule = Schedule(SearchPlan(inputs, store), tracker.update)
        worker = StageWorker(task, TASKS[task], *given, 0)
        return SimpleNamespace(tracker=tracker, run=tracker.run, schedule=schedule, worker=worker)

    return start


def train(study, after_epoch=lambda figures: None):
    def report(key, figures):
        study.schedule.report(key, figures)
        study.schedule.tick()
        after_epoch(figures)

    while work := study.schedule.take():
        study.worker.run(work.payload, partial(report, work.key))
        study.schedule.finish(work.key, None)


def test_a_trial_appears_as_it_starts_and_its_curve_grows_through_its_stages(start, tiny_detector):
    study, seen = start("live", "detect", params=tiny_detector | {"curriculum": ["zoom2", "full"]}), []

    def look(figures):
        study.tracker.flush()
        (run,) = trial_runs(study.run).values()
        seen.append((run.info.status, run.data.params["lr"], len(curve(study.run, "default, seed 0"))))

    with study.tracker:
        train(study, look)
        study.tracker.flush()
    assert seen == [("RUNNING", "0.01", epochs) for epochs in (1, 2, 3, 4)]
    assert curve(study.run, "default, seed 0") == stored_curve(study.schedule.plan.chains[0])
    assert curve(study.run, "default, seed 0", "curves/stage") == [(1, 1), (2, 1), (3, 2), (4, 2)]
    assert trial_runs(study.run)["default, seed 0"].info.status == "FINISHED"


def test_a_search_that_is_stopped_and_resumed_has_each_epoch_once(start):
    settings = {"params": TINY | {"epochs": 6}, "search": {"lr": [0.001, 0.003]}, "trials": 2}
    first, statuses = start("resumed", **settings), set()

    def stop_in_mid_stage(figures):
        # The fourth epoch is checkpointed, but MLflow never hears of it.
        if figures["epoch"] == 3:
            first.tracker.flush()
            first.schedule.on_change = lambda schedule: None
        if figures["epoch"] == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), first.tracker:
        train(first, stop_in_mid_stage)
    assert ("KILLED", "stopped") in {
        (one.info.status, one.data.tags["outcome"]) for one in trial_runs(first.run).values()
    }

    def look(figures):
        second.tracker.flush()
        statuses.update(run.info.status for run in trial_runs(second.run).values())

    second = start("resumed", **settings)
    with second.tracker:
        train(second, look)
        second.tracker.flush()
    assert "RUNNING" in statuses and "KILLED" not in statuses
    assert len(trial_runs(second.run)) == 2
    for chain in second.schedule.plan.chains:
        assert curve(second.run, chain.label) == stored_curve(chain)


def test_a_server_that_does_not_answer_holds_up_no_training(start, monkeypatch):
    study, answers, sent = start("slow", params=TINY | {"epochs": 5}), threading.Event(), []
    log = study.run.trials.log

    def log_late(trial):
        assert answers.wait(300)
        sent.append(trial.state)
        log(trial)

    monkeypatch.setattr(study.run.trials, "log", log_late)
    with study.tracker:
        train(study)
        assert study.schedule.plan.outcome and not sent
        answers.set()
        study.tracker.flush()
    assert sent in (["running", "finished"], ["finished"])
    assert curve(study.run, "default, seed 0") == stored_curve(study.schedule.plan.chains[0])


def test_points_whose_answer_was_lost_are_not_sent_again(monkeypatch):
    def trial(moment):
        epochs = [Epoch(number, 1, moment, {"train_loss": 1 / number, "val_auc": 0.5}) for number in range(1, 401)]
        return Trial("key", "long", {}, "running", 1, 1, epochs)

    def lose_answer(*arguments):
        log_batch(*arguments)
        raise TimeoutError

    run = StudyRun("lost", "key", {})
    log_batch = run.client.log_batch
    with monkeypatch.context() as patch, pytest.raises(TimeoutError):
        patch.setattr(run.client, "log_batch", lose_answer)
        run.trials.log(trial(moment=2))
    assert 0 < len(curve(run, "long")) < 400
    run.trials.log(trial(moment=3))
    assert [step for step, _ in curve(run, "long")] == list(range(1, 401))


def test_a_trial_that_a_resumed_study_never_reaches_does_not_stay_open():
    first = StudyRun("unreached", "key", {})
    first.trials.log(Trial("done", "done", {}, "failed", 1, 1, error="out of memory"))
    first.trials.log(Trial("begun", "begun", {}, "running", 1, 1))
    second = StudyRun("unreached", "key", {})
    second.trials.end_unfinished("dropped", "FINISHED")
    ends = {name: (run.info.status, run.data.tags["outcome"]) for name, run in trial_runs(second).items()}
    assert ends == {"done": ("FAILED", "failed"), "begun": ("FINISHED", "dropped")}


@pytest.fixture
def summary():
    """The parts of one that MLflow is told."""
    test = {"auc": {"value": 0.8, "low": 0.6, "high": 0.9}}
    return SimpleNamespace(test=test, metric="auc", winner=SimpleNamespace(arm="a", val=0.7), verdict="", flaws=[])


def test_an_ensembles_version_lists_what_its_members_differ_in(start, summary, trained):
    study = start("members", params=TINY | {"epochs": 1}, arms={"slow": {"lr": 0.001}, "fast": {"lr": 0.002}})
    with study.tracker:
        train(study)
        slow, fast = study.schedule.plan.chains
        study.tracker.describe_winner(SimpleNamespace(winner=SimpleNamespace(members={slow: 0.75, fast: 0.25})))
        study.run.register(summary, trained("mil").with_card(name="members"))
    params = study.run.client.get_run(study.run.id).data.params
    assert (params["winner.lr"], params["winner.shares"]) == ("0.001 | 0.002", "0.75 | 0.25")
    assert params["winner.epochs"] == "1"
    (logged,) = study.run.client.search_logged_models([study.run.experiment])
    assert logged.name == f"ensemble of 2 ({study.run.id[:6]})" and logged.params["lr"] == "0.001 | 0.002"


def test_a_second_winner_of_one_study_keeps_its_parameters_apart(summary, trained):
    run, model = StudyRun("twice", "key", {}), trained("mil").with_card(name="twice")
    for rate, winner in (("0.1", model), ("0.2", replace(model, members=model.members * 2))):
        run.describe_winner("net.v2, seed 0", {"lr": rate})
        assert run.register(summary, winner) == run.register(summary, winner)
    params = run.client.get_run(run.id).data.params
    assert (params["winner.lr"], params["winner_of_version_2.lr"]) == ("0.1", "0.2")


def test_a_link_goes_to_a_ui_only_while_it_serves_this_store(tmp_path, monkeypatch):
    monkeypatch.setenv("GBRAY_HOME", str(tmp_path))
    with ui._announced(5123), monkeypatch.context() as patch:
        assert ui.ui_address() == "http://127.0.0.1:5123"
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/another.db")
        assert ui.ui_address() is None
    assert ui.ui_address() is None


def test_an_old_study_does_not_take_the_candidate_back(register):
    assert [register("aliases", key) for key in ("old", "new", "old")] == [1, 2, 1]
    assert gbray.load("aliases@candidate").card.version == 2


def test_a_flawed_winner_is_no_champion_and_the_error_says_what_to_do(register):
    register("flawed", "first", flaws=["It is no better than chance."])
    with pytest.raises(gbray.InputError, match=r"(?s)no champion.*no better than chance.*gbray promote flawed 1"):
        gbray.load("flawed")
    assert gbray.load("flawed/1").card.version == 1
    register("flawed", "second")
    assert gbray.load("flawed").card.version == 2


def test_a_moved_store_works_and_does_not_return_to_its_old_place(register, own_home, tmp_path, monkeypatch):
    register("moved", "first")
    monkeypatch.setenv("GBRAY_HOME", str(own_home.rename(tmp_path / "second")))
    assert gbray.load("moved").card.version == 1
    register("moved", "second")
    assert gbray.load("moved@candidate").card.version == 2
    assert not own_home.exists()


def test_a_copied_store_touches_only_itself(register, own_home, tmp_path, monkeypatch):
    register("copied", "first")
    client = open_client()
    foreign = client.create_experiment("another tool's", f"{tmp_path.as_uri()}/artifacts")
    original = snapshot(own_home)
    monkeypatch.setenv("GBRAY_HOME", str(shutil.copytree(own_home, tmp_path / "copy")))
    register("copied", "second")
    assert snapshot(own_home) == original
    shutil.rmtree(own_home)
    assert [gbray.load(f"copied/{number}").card.version for number in (1, 2)] == [1, 2]
    assert open_client().get_experiment(foreign).artifact_location == f"{tmp_path.as_uri()}/artifacts"


def test_whoever_can_open_another_sqlite_file_can_load_its_models(register, own_home, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{own_home}/mlflow.db")
    monkeypatch.setenv("GBRAY_HOME", str(tmp_path / "one-machine"))
    register("shared", "first")
    shutil.rmtree(tmp_path / "one-machine")
    assert gbray.load("shared").card.version == 1


def test_a_database_server_needs_s3_for_its_models(manifest, free_port, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"postgresql://mlflow@127.0.0.1:{free_port()}/mlflow")
    with pytest.raises(gbray.InputError, match="Set GBRAY_STORAGE to an s3:// prefix"):
        gbray.run(task="mil", data=manifest)
    monkeypatch.setenv("GBRAY_STORAGE", "s3://lab/store")
    assert artifact_root() == "s3://lab/store/artifacts"
