"""Running a study as a user would, and reading back what it stored. No peer imports this, as it is slow to load."""

import subprocess
import time
from pathlib import Path

import yaml

from benchmarks.common import BIN, plain_environment
from gbray.study.config.spec import parse_study
from gbray.study.inputs import gather_inputs
from gbray.study.planning.plan import Plan
from gbray.study.store.stages import StageStore


def run_study(study, device):
    """When `gbray run` started, its seconds, and the finished plan."""
    file = Path(study["storage"], "study.yaml")
    file.write_text(yaml.safe_dump(study))
    started = time.time()
    subprocess.run([BIN / "gbray", "run", file], env=plain_environment(device), check=True)
    seconds, plan = time.time() - started, Plan(gather_inputs(parse_study(study)), StageStore(study["storage"]))
    plan.replay()
    return started, seconds, plan
