"""Studies as MLflow's UI shows them, in headless Chromium."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, suppress
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

import gbray
from gbray.study import runner
from gbray.study.store.code import code_key
from gbray.study.worker import StageWorker
from gbray.tracking.store import open_client
from gbray.tracking.ui import latest_studies, ui_address

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
expect.set_options(timeout=60_000)

BIN = Path(sys.executable).parent
TINY = {"model": "paper-cnn", "image_size": 96, "crop": False, "equalize": "none"}


@pytest.fixture(scope="module")
def page():
    with sync_playwright() as playwright:
        quiet = ["--disable-quic", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        # The table draws only the columns that fit.
        yield browser.new_page(viewport={"width": 2400, "height": 1200})


def visit(page, address):
    """Afresh, so that nothing on the page is left from an earlier look."""
    page.goto("about:blank")
    page.goto(address)


def link_in(log):
    return re.search(r"Trials in MLflow.*: (http\S+)", log)[1]


def trial_names(page):
    return page.get_by_role("row").get_by_role("link", name=re.compile(r"seed \d+$"))


@pytest.fixture
def remote(home, serving, free_port, tmp_path, monkeypatch):
    """A tracking server with a store of its own: a copy of the tests' database, as making tables takes seconds."""
    open_client()
    database, port = shutil.copy(home / "mlflow.db", tmp_path), free_port()
    line = [BIN / "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    line += ["--backend-store-uri", f"sqlite:///{database}", "--artifacts-destination", tmp_path / "artifacts"]
    with serving(line, port, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false", MLFLOW_ENABLE_AI_GATEWAY="false"):
        requests.get(f"http://127.0.0.1:{port}/health", timeout=120)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        yield f"http://127.0.0.1:{port}"


@contextmanager
def running(arguments, log):
    """A study that trains until the block ends, and then gets Ctrl-C. Yields a way to wait for something."""
    environment = os.environ | {"GBRAY_CHECKPOINT_SECONDS": "0"}
    # A shell's background job ignores Ctrl-C, which the command would inherit.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with log.open("w") as file:
        study = subprocess.Popen([BIN / "gbray", *arguments], env=environment, stderr=file, start_new_session=True)
    signal.signal(signal.SIGINT, handler)

    def wait_for(condition):
        deadline = time.monotonic() + 400
        while not condition():
            assert study.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.5)

    try:
        yield wait_for
        os.killpg(study.pid, signal.SIGINT)
        assert study.wait(120) == 128 + signal.SIGINT, log.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(study.pid, signal.SIGKILL)


def test_a_study_on_a_server_is_followed_as_it_runs_stops_and_resumes(remote, page, manifest, tmp_path):
    client, log = open_client(), tmp_path / "log"
    params = json.dumps(TINY | {"epochs": 100_000})
    arguments = ["run", "task=classify", "name=watched", f"data={manifest}", f"params={params}"]
    arguments.append(f"storage={tmp_path}/store")

    def trials():
        experiment = client.get_experiment_by_name("watched")
        return client.search_runs([experiment.experiment_id], "tags.kind = 'trial'") if experiment else []

    def epochs():
        points = [point for run in trials() for point in client.get_metric_history(run.info.run_id, "curves/val_auc")]
        return sorted(point.step for point in points)

    def check_state(outcome, status):
        visit(page, link_in(log.read_text()))
        expect(trial_names(page)).to_have_text(["default, seed 0"])
        expect(page.get_by_role("gridcell", name=outcome, exact=True)).to_be_visible()
        trial_names(page).click()
        expect(page.get_by_text(status, exact=True)).to_be_visible()

    with running(arguments, log) as wait_for:
        wait_for(lambda: len(epochs()) >= 2)
        assert link_in(log.read_text()).startswith(f"{remote}/#/")
        assert not list(tmp_path.glob("store/stages/*/record.json"))
        check_state("running", "Running")
        page.get_by_role("tab", name="Model metrics").click()
        expect(page.locator(".scatterlayer .js-line").first).to_be_attached()
    check_state("stopped", "Killed")
    before = epochs()
    assert before == list(range(1, len(before) + 1))

    with running(arguments, log) as wait_for:
        wait_for(lambda: len(epochs()) > len(before))
        check_state("running", "Running")
    assert len(trials()) == 1 and len(set(epochs())) == len(epochs())


def execute_here(schedule, console, ray):
    """In place of Ray, which takes longer to start than these studies do to train."""
    inputs, task = schedule.plan.inputs, schedule.plan.study.task
    given = code_key(task), inputs.pool, inputs.classes, inputs.weights_by_key, schedule.plan.store
    worker = StageWorker(task, runner.TASKS[task], *given, 30)
    while work := schedule.take():
        worker.run(work.payload, lambda figures: None)
        schedule.finish(work.key, None)


@pytest.fixture(scope="class")
def namesakes(manifest, serving, free_port):
    """Two studies of one name, run while `gbray ui` serves their store at a port of its own."""
    port, links = free_port(), []
    first = {"params": TINY | {"epochs": 1, "lr": 0.001}, "arms": {"small": {"batch_size": 4}, "large": {}}}
    second = {"params": TINY | {"epochs": 2, "lr": 0.002}, "arms": {"plain": {"optimizer": "sgd"}}, "sensitivity": 0.9}
    with serving([BIN / "gbray", "ui", "--port", port], port), pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "_start_early", lambda study, stack: None)
        patch.setattr(runner, "_execute", execute_here)
        for settings in (first, second):
            with redirect_stderr(StringIO()) as log:
                gbray.run(task="classify", name="namesakes", data=manifest, **settings)
            links.append(link_in(log.getvalue()))
        yield SimpleNamespace(address=f"http://127.0.0.1:{port}", links=links)


class TestTwoStudiesOfOneName:
    def test_each_link_shows_its_own_trials_and_columns_at_the_port_in_use(self, namesakes, page):
        assert ui_address() == namesakes.address
        assert [link for _, link in latest_studies(namesakes.address)[:2]] == namesakes.links[::-1]
        own = [(["large, seed 0", "small, seed 0"], "batch_size", "optimizer")]
        own += [(["plain, seed 0"], "optimizer", "batch_size")]
        for link, (names, column, others_column) in zip(namesakes.links, own, strict=True):
            visit(page, link)
            expect(page.get_by_role("columnheader", name=column).first).to_be_visible()
            expect(trial_names(page)).to_have_count(len(names))
            assert sorted(trial_names(page).all_inner_texts()) == names
            expect(page.get_by_role("gridcell", name="winner", exact=True)).to_have_count(1)
            expect(page.get_by_role("columnheader", name=others_column)).to_have_count(0)

    def test_comparing_versions_shows_their_differences_and_the_test_figures_first(self, namesakes, page):
        visit(page, f"{namesakes.address}/#/models/namesakes")
        expect(page.get_by_role("link", name="Version 2")).to_be_visible()
        page.get_by_role("checkbox").first.check()
        page.get_by_role("button", name="Compare", exact=True).click()
        rows = page.locator("tr:visible")
        expect(rows.filter(has_text="winner.lr")).to_have_text(re.compile(r"0\.001\s*0\.002"))
        expect(rows.filter(has_text="winner.epochs")).to_have_text(re.compile(r"1\s*2$"))
        expect(rows.filter(has_text="winner.threshold")).to_contain_text("none")
        expect(rows.filter(has_text="winner.image_size")).to_have_count(0)
        # With the rows that are equal, as two tiny models may score alike.
        figures = page.locator("tbody").last.locator("th").all_text_contents()
        assert figures[0].startswith("Test/") and figures.index("Test/auc") < figures.index("compute_seconds")

    def test_the_models_tab_tells_the_winners_apart(self, namesakes, page):
        visit(page, namesakes.links[0].replace("/runs?", "/models?"))
        expect(page.get_by_role("link", name=re.compile(r"^paper-cnn, plain, seed 0 \("))).to_be_visible()
        expect(page.get_by_role("link", name=re.compile(r"^paper-cnn, (small|large), seed 0 \("))).to_be_visible()
        expect(page.get_by_text("v2", exact=True)).to_be_visible()
