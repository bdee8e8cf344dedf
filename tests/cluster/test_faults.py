"""One search, disturbed in every way. Each time it must end as the undisturbed one did."""

import time

import pytest
import requests

import gbray
from gbray.core import storage
from gbray.tracking.store import open_client

from .lab import BUCKET, S3_DISK
from .machines import REPOSITORY, until
from .studies import SEARCH, TRAINING_STAGES, Stages, disturbed, finished_on, outcome_of, runs_of

OUTAGE_SECONDS = 60


@pytest.fixture
def check_same(lab, undisturbed):
    def check(study):
        outcome, expected = outcome_of(lab, study["name"]), undisturbed["outcome"]
        assert {outcome for _, outcome in expected["plan"].values()} == {"finished", "dropped"}
        assert (outcome["plan"], outcome["winner"]) == (expected["plan"], expected["winner"])
        assert outcome["scores"] == pytest.approx(expected["scores"], abs=1e-5)
        assert outcome["weights"] == pytest.approx(expected["weights"], abs=1e-5)
        assert lab.summary(study["name"])["stages"]["failed"] == 0
        assert not [name for name in Stages(study).files() if "checkpoint" in name]

    return check


def went_on_from(stages, key, curves):
    """Epochs' times never repeat, so equal curves were not computed again."""
    record = stages.store.record(key)
    return record.resumed and record.curves[: len(curves)] == curves


def test_a_worker_dies_in_mid_stage_while_mlflow_is_away_for_a_minute(lab, check_same):
    study = disturbed("worker-and-mlflow")
    job, stages = lab.submit(study), Stages(study)
    job.while_running(lambda: stages.are_under_way(2), "a stage on each worker")
    lab.machines["worker-2"].power_off()
    saved = stages.checkpointed()
    lab.programs["mlflow"].kill()
    back = time.monotonic() + OUTAGE_SECONDS

    job.while_running(lambda: len(stages.records()) == TRAINING_STAGES + 1, "all training and the test, without MLflow")
    time.sleep(max(0, back - time.monotonic()))
    assert job.is_running
    lab.bring_up()
    log = job.finish()
    assert log.count("a node was lost") >= 1 and "the worker died" not in log
    assert "does not answer" in log and "MLflow is back" in log
    assert sum(went_on_from(stages, key, curves) for key, curves in saved.items()) == 1
    check_same(study)


def test_the_driver_is_killed_a_checkpoint_is_half_written_and_the_head_restarts(lab, check_same):
    study = disturbed("driver-and-head")
    job, stages = lab.submit(study), Stages(study)
    job.wait_for("at once")
    driver = lab.ask_ray(f"jobs/{job.name}")["driver_info"]["pid"]
    job.while_running(lambda: stages.are_under_way(1), "a checkpoint")
    lab.head.run("kill", "-9", driver)
    job.finish(status=1)
    until(lambda: not [one for one in lab.listed("placement_groups") if one["state"] == "CREATED"], "its trials' end")

    key, last = min(stages.checkpointed().items(), key=lambda item: len(item[1]))
    newest = f"{stages.root}/stages/{key}/checkpoint-{stages.store.load_checkpoint(key).number % 2}"
    storage.write(newest, storage.read(newest)[:20_000])
    before_last = stages.checkpointed()[key]
    assert 0 < len(before_last) < len(last)
    job = lab.submit(study)
    job.while_running(lambda: key in stages.records() and "Finished" in job.output, "the stage's end")
    lab.head.power_off()
    job.kill()
    assert went_on_from(stages, key, before_last) and not went_on_from(stages, key, last)

    # The workers may finish a stage before they notice that the head is gone.
    lab.bring_up()
    finished = stages.records()
    assert len(finished) <= TRAINING_STAGES
    log = lab.submit(study).finish()
    assert finished.items() <= stages.records().items()
    assert len(finished_on(log)) == TRAINING_STAGES - len(finished)
    check_same(study)


def test_s3_is_away_for_a_minute_and_later_its_disk_is_full(lab, check_same):
    study = disturbed("s3")
    job, stages = lab.submit(study), Stages(study)
    job.while_running(lambda: stages.are_under_way(1), "a checkpoint")
    lab.programs["s3"].kill()
    time.sleep(OUTAGE_SECONDS)
    lab.bring_up()
    job.wait_for("S3 is back")
    job.wait_for("Finished")

    used = lab.services.run("df", "--output=used", "-k", S3_DISK).split()[-1]
    lab.services.run("mount", "-o", f"remount,size={int(used) + 20_000}k", S3_DISK)
    try:
        lab.services.run("dd", "if=/dev/zero", f"of={S3_DISK}/filler", "bs=4k", status=1)
        log = job.finish(status=1)
    finally:
        lab.services.run("mount", "-o", "remount,size=4g", S3_DISK)
    assert "its disk may be full" in log.partition("\nError: ")[2]
    assert "the same command resumes" in log and "Traceback" not in log and "Attempt failed" not in log

    finished = stages.records()
    lab.submit(study).finish()
    assert finished and finished.items() <= stages.records().items()
    check_same(study)


def test_no_lost_answer_of_mlflow_makes_anything_twice(lab, undisturbed, check_same, monkeypatch):
    """The first request of each kind, in publishing too, is carried out, but its answer does not arrive."""
    send, lost = requests.Session.send, set()

    def lossy(session, request, **options):
        answer, kind = (
            send(session, request, **options),
            (request.path_url.split("?")[0], b"gbray.trial" in body(request)),
        )
        if (
            request.method != "GET"
            and "artifacts/" not in kind[0]
            and "/logged-models/" not in kind[0]
            and kind not in lost
        ):
            lost.add(kind)
            raise requests.ConnectionError
        return answer

    def body(request):
        return request.body if isinstance(request.body, bytes) else b""

    study = SEARCH | {"name": "lossy", "storage": lab.settings["GBRAY_STORAGE"]}
    with monkeypatch.context() as patch:
        patch.chdir(REPOSITORY / "tests")
        patch.setattr(requests.Session, "send", lossy)
        assert gbray.run(**study, out=f"{BUCKET}/results/lossy").stages["run"] == 0
    created = {(path.removeprefix("/api/2.0/mlflow/"), of_trial) for path, of_trial in lost}
    assert created >= {("runs/create", False), ("runs/create", True), ("model-versions/create", False)}
    assert len(runs_of("lossy")) == 5 and open_client().get_registered_model("lossy").aliases.keys() == {
        "champion",
        "candidate",
    }
    check_same(study)
