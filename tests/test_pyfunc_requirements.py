"""The pyfunc, in a Python that can import only what its requirements would install."""

import json
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pydicom
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gbray.tracking import registry
from gbray.tracking.runs import StudyRun

LOSSLESS_JPEG = Path(pydicom.__file__).parent / "data/test_files/SC_rgb_jpeg_gdcm.dcm"
PROGRAM = """
import json, pathlib, sys
sys.modules.update(dict.fromkeys(set(sys.argv[3:]) - set(sys.modules)))
import mlflow, pandas
table = pandas.DataFrame({"image": [pathlib.Path(sys.argv[2]).read_bytes()]})
print(json.dumps(mlflow.pyfunc.load_model(sys.argv[1]).predict(table)["probabilities"][0]))
"""


def installed_by(lines):
    """The packages that pip would install."""
    waiting, done = list(map(Requirement, lines)), set()
    while waiting:
        wanted = waiting.pop()
        for extra in {"", *wanted.extras}:
            if (key := (canonicalize_name(wanted.name), extra)) not in done:
                done.add(key)
                own = map(Requirement, requires(wanted.name) or ())
                waiting += [one for one in own if not one.marker or one.marker.evaluate({"extra": extra})]
    return {name for name, _ in done}


def test_its_requirements_are_enough_to_read_a_lossless_jpeg_in_dicom(trained, command):
    model, run = trained("detect").with_card(name="required"), StudyRun("required", "key", {})
    number = registry.register(run.client, run.id, model, "", {}, [])
    folder = Path(run.client.get_model_version_download_uri("required", str(number)).removeprefix("file://"))
    packages = installed_by((folder / "requirements.txt").read_text().split())
    owners = packages_distributions().items()
    absent = {module for module, own in owners if not packages & set(map(canonicalize_name, own))} - {"gbray"}
    assert {"ray", "onnxruntime"} <= absent
    done = command("python", "-c", PROGRAM, folder, LOSSLESS_JPEG, *absent)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == pytest.approx(model.predict(LOSSLESS_JPEG).probabilities, abs=1e-5)
