"""Ctrl-C, SIGTERM and a hang-up, sent to the whole process group as a terminal or a service manager sends them."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from gbray.core import signals
from gbray.tracking.store import open_client

GBRAY = Path(sys.executable).with_name("gbray")
ENDLESS = {"model": "paper-cnn", "image_size": 96, "crop": False, "epochs": 10_000, "equalize": "none"}


def stop(arguments, number, is_due, folder):
    """Signal the command, twice, once `is_due`. Checks that it ends cleanly, and returns what it printed."""
    scratch, log = folder / ("long" * 20), folder / "log"
    scratch.mkdir()
    environment = os.environ | {"TMPDIR": str(scratch), "GBRAY_CHECKPOINT_SECONDS": "0"}
    # A shell's background job ignores Ctrl-C, which the command would inherit.
    with log.open("w") as file, handled(signal.SIGINT, signal.default_int_handler):
        process = psutil.Popen([GBRAY, *arguments], env=environment, stdout=file, stderr=file, start_new_session=True)
    try:
        deadline = time.monotonic() + 400
        while not is_due(process):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        started = process.children(recursive=True)
        os.killpg(process.pid, number)
        time.sleep(0.3)
        process.send_signal(number)
        # The second signal may come when only the interpreter is left to end. A shell shows both as 128 + number.
        assert process.wait(120) in (128 + number, -number), log.read_text()
        assert not [child for child in started if is_alive(child)]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert not [*scratch.glob("gbray-*"), *scratch.glob("ray/session*")]
    assert "Traceback" not in log.read_text() and "***" not in log.read_text(), log.read_text()
    return log.read_text()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def ray_is_starting(process):
    with suppress(psutil.NoSuchProcess):
        return any(child.name() == "gcs_server" for child in process.children())


@pytest.mark.parametrize(
    ("number", "moment"), [(signal.SIGTERM, "training"), (signal.SIGHUP, "starting"), (signal.SIGINT, "publishing")]
)
def test_a_signal_ends_a_study_cleanly(number, moment, manifest, tmp_path):
    def is_training(process):
        return any(tmp_path.glob("store/stages/*/checkpoint-0"))

    def is_publishing(process):
        return len(list(tmp_path.glob("store/stages/*/record.json"))) == 2 and not process.children()

    params = ENDLESS | {"epochs": 1} if moment == "publishing" else ENDLESS
    name = f"stopped-{number}-{moment}"
    arguments = ["run", "task=classify", f"name={name}", f"data={manifest}", f"params={json.dumps(params)}"]
    is_due = {"starting": ray_is_starting, "training": is_training, "publishing": is_publishing}[moment]
    log = stop([*arguments, f"storage={tmp_path}/store"], number, is_due, tmp_path)
    assert log.endswith("the same command resumes the study.\n")
    client = open_client()
    experiment = client.get_experiment_by_name(name)
    runs = client.search_runs([experiment.experiment_id], "tags.kind = 'study'") if experiment else []
    # A new study starts Ray before it opens its run.
    assert [run.info.status for run in runs] == ([] if moment == "starting" else ["KILLED"])


def test_sigterm_ends_the_service_cleanly(free_port, tmp_path, monkeypatch):
    def is_serving(process):
        return "Serving at" in (tmp_path / "log").read_text()

    monkeypatch.setenv("GBRAY_HOME", str(tmp_path / "home"))
    log = stop(["serve", "--port", str(free_port())], signal.SIGTERM, is_serving, tmp_path)
    assert log.endswith("Ctrl-C ends it)\nStopped. `gbray serve` starts the service again.\n")


@contextmanager
def handled(number, handler):
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)


def test_a_signal_waits_for_a_deferred_block_and_a_second_one_for_the_cleanup(capsys):
    steps = []
    with pytest.raises(SystemExit, match="143"), signals.stoppable("Run it again."):
        try:
            with signals.deferred():
                signal.raise_signal(signal.SIGTERM)
                steps.append("deferred")
            steps.append("after")
        finally:
            signal.raise_signal(signal.SIGTERM)
            steps.append("cleanup")
    assert steps == ["deferred", "cleanup"]
    assert capsys.readouterr().err == "Run it again.\n"


def test_a_swallowed_signal_comes_again():
    steps = []
    with pytest.raises(SystemExit), signals.stoppable():
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        for _ in range(1000):
            time.sleep(0.01)
        steps.append("went on")
    assert not steps


def test_a_signal_that_the_caller_handles_or_ignores_stays_theirs():
    seen = []
    own = handled(signal.SIGTERM, lambda number, frame: seen.append(number))
    with own, handled(signal.SIGHUP, signal.SIG_IGN), signals.stoppable():
        signal.raise_signal(signal.SIGHUP)
        signal.raise_signal(signal.SIGTERM)
    assert seen == [signal.SIGTERM]


def test_a_study_from_python_leaves_the_handlers_as_it_found_them(manifest):
    script = f"""
import signal, gbray
signal.signal(signal.SIGTERM, lambda *_: print("handled"))
handlers = lambda: [signal.getsignal(number) for number in signal.valid_signals()]
before = handlers()
gbray.run(task="classify", name="handlers", data={str(manifest)!r}, params={ENDLESS | {"epochs": 1}})
signal.raise_signal(signal.SIGTERM)
print(handlers() == before)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=400)
    assert done.stdout.split() == ["handled", "True"], done.stderr
