"""Running a study as a user would, and reading back what it stored. No peer imports this, as it is slow to load."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.common import BIN, BUILD, plain_environment
from gbray.study.config.spec import parse_study
from gbray.study.inputs import gather_inputs
from gbray.study.planning.search import SearchPlan
from gbray.study.store.stages import StageStore


def run_command(name, *arguments):
    """`gbray run` with an empty store: its summary, with the command's `seconds`. The result is kept under `name`."""
    out = BUILD / name
    if not (out / "seconds").exists():
        with tempfile.TemporaryDirectory() as home:
            environment = plain_environment() | {"GBRAY_HOME": home, "MLFLOW_TRACKING_URI": ""}
            # A machine makes MLflow's tables once.
            prepare = "from gbray.tracking.store import open_client; open_client()"
            subprocess.run([sys.executable, "-c", prepare], env=environment, check=True)
            started = time.time()
            subprocess.run([BIN / "gbray", "run", *arguments, "--out", out], env=environment, check=True)
            (out / "seconds").write_text(str(time.time() - started))
    return json.loads((out / "summary.json").read_text()) | {"seconds": float((out / "seconds").read_text())}


def run_study(study, device):
    """When `gbray run` started, its seconds, and the finished plan."""
    file = Path(study["storage"], "study.yaml")
    file.write_text(yaml.safe_dump(study))
    started = time.time()
    subprocess.run([BIN / "gbray", "run", file], env=plain_environment(device), check=True)
    seconds, plan = time.time() - started, SearchPlan(gather_inputs(parse_study(study)), StageStore(study["storage"]))
    plan.replay()
    return started, seconds, plan
