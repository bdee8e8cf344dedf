"""How the archives beside this file were written, by gbray 0.1.0 (commit d7755f8). Never write them with a later one.

With that commit on PYTHONPATH, in an empty /srv/lab:  GBRAY_HOME=/srv/lab/home python write.py DESTINATION
"""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
from gbray.data.images import encode_png

import gbray
from gbray.data.phantoms import LESIONS, phantom
from gbray.serving import feedback

DESTINATION = Path(sys.argv[1])
LOOP = {"epochs": 20, "batch_size": 8, "lr": 0.003}
MILD = {"mosaic": 0, "scale": 0.3, "rotate": 0, "stretch": 0, "gamma": 0, "brightness": 0.3}
PARAMS = {
    "detect": LOOP | {"model": "tiny-yolo.yaml", "image_size": 64, "epochs": 40, "lr": 0.01, "augment": MILD},
    "classify": LOOP | {"model": "paper-cnn", "image_size": 96, "equalize": "none", "average_weights": False},
    "mil": {"features": "paper", "patch_size": 16},
}


def write_scans():
    Path("scans").mkdir()
    random, rows = np.random.default_rng(0), ["image,mask,label,patient\n"]
    for number in range(48):
        label = LESIONS[number // 2 % 2]
        pixels, mask = phantom(label, random, 112, 96)
        Path(f"scans/{number}.png").write_bytes(encode_png(pixels))
        Path(f"scans/{number}_mask.png").write_bytes(encode_png(mask))
        rows.append(f"{number}.png,{number}_mask.png,{label},subject-{number // 2}\n")
    Path("scans/all.csv").write_text("".join(rows))
    Path("scans/early.csv").write_text("".join(rows[:29]))


def answers(reference, task):
    model = gbray.load(reference)
    masks = {number: None if task == "detect" else f"scans/{number}_mask.png" for number in range(0, 12, 2)}
    return {number: model.predict(f"scans/{number}.png", mask).to_dict() for number, mask in masks.items()}


def files():
    return {path for path in Path().rglob("*") if path.is_file()}


def pack(name, paths):
    with tarfile.open(DESTINATION / f"{name}.tar.xz", "w:xz") as archive:
        for path in sorted(paths):
            archive.add(path)
            path.unlink()


write_scans()
shutil.copy(Path(__file__).parents[1] / "tiny-yolo.yaml", ".")
expected, weights = {}, {}
# Data that grows gives a second version, and sides that a fresh draw would not give.
gbray.run(name="mil", task="mil", data="scans/early.csv", params=PARAMS["mil"], split={"test": 0.3})
for task, params in PARAMS.items():
    before = files()
    summary = gbray.run(name=task, task=task, data="scans/all.csv", params=params, split={"test": 0.3}, out=task)
    weights[task] = {path for path in files() - before if path.suffix == ".safetensors"}
    expected[task] = {"run_id": summary.run_id, "test": summary.test, "answers": answers(f"./{task}/model", task)}
expected["mil"]["first_answers"] = answers("mil/1", "mil")

image = Path("scans/0.png").read_bytes()
feedback.record("classify", 1, image, feedback.Feedback(agree=True))
feedback.record("classify", 1, image, feedback.Feedback(agree=False, label="mass", note="Zu groß,\nto be a cyst"))
expected["feedback"] = feedback.export("classify").decode()
(DESTINATION / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")

# The figures are left empty, and the files are spread over several archives, to keep each of these small.
for path in files():
    if path.name == "report.html" or path.parent.name == "figures":
        path.write_bytes(b"")
for task in ("detect", "classify"):
    pack(f"{task}-weights", weights[task])
pack("mil-weights", Path().rglob("*.safetensors"))
pack("scans", Path("scans").iterdir())
pack("rest", files())
