import csv
import hashlib
import io
import json
import shutil
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
import requests

from gbray.data.pixels.images import encode_png

FORMAT_1_ENTRY = (Path(__file__).parent / "feedback-format-1.json").read_text()
BOX = {"label": "mass", "box": [10, 20, 60, 70]}


@pytest.fixture(autouse=True)
def forget_readings(service):
    yield
    shutil.rmtree(service.home / "feedback")


@pytest.fixture
def image():
    return encode_png(np.random.default_rng(0).integers(0, 256, (128, 160), np.uint8))


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def give(service, name, image=None, **fields):
    if "marks" in fields and not isinstance(fields["marks"], str):
        fields["marks"] = json.dumps(fields["marks"])
    parts = {field: (None, str(value)) for field, value in fields.items()}
    parts |= {"image": ("smith.png", image)} if image else {}
    return requests.post(f"{service.url}/v1/models/{name}/feedback", files=parts, headers=service.session.headers)


def stored(service, name, image, **query):
    address = f"{service.url}/v1/models/{name}/feedback"
    readings = service.session.get(address, params=query, headers={"Accept": "application/json"}).json()["readings"]
    return [reading for reading in readings if reading["image_sha256"] == sha256(image)]


def exported(service, name):
    export = service.session.get(f"{service.url}/v1/models/{name}/feedback")
    return export, list(csv.DictReader(io.StringIO(export.content.decode("utf-8-sig"), newline="")))


def test_a_reader_has_one_reading_of_an_image_and_can_change_it(service, image):
    first = give(service, "detect", image, agree="true", prediction="cyst", reader="Reader A")
    assert (first.status_code, first.json()["image_sha256"], first.json()["version"]) == (201, sha256(image), 1)
    other = give(service, "detect", image, agree="true", prediction="cyst", reader="reader b").json()
    fields = {"agree": "false", "prediction": "cyst", "label": "Mass", "marks": [BOX], "frame": 0}
    changed = give(service, "detect", image_sha256=sha256(image), reader=" reader  a", **fields).json()
    assert (changed["label"], changed["marks"], changed["frame"]) == ("mass", [BOX], None)
    assert stored(service, "detect", image) == [other, changed]
    assert stored(service, "detect", image, reader="READER A") == [changed]
    assert stored(service, "segment", image) == []


def test_programs_that_name_no_reader_keep_every_reading_and_their_columns(service, image):
    notes = ['=HYPERLINK("x")', "Größe,\nzwei Zeilen", "a\rb"]
    assert give(service, "detect", image, agree="true", note=notes[0]).status_code == 201
    assert give(service, "detect", image, agree="no", note=notes[1], label="mass").ok
    assert give(service, "detect", image, agree="true", note=notes[2]).ok
    rows = [row for row in exported(service, "detect")[1] if row["image_sha256"] == sha256(image)]
    assert list(rows[0])[:8] == ["time", "model", "version", "image_sha256", "agree", "prediction", "label", "note"]
    said = [(row["agree"], row["note"]) for row in rows]
    assert said == [("True", "'" + notes[0]), ("False", notes[1]), ("True", "a\nb")]


def test_each_frame_has_a_reading_and_a_hash_is_checked_against_the_clip_that_was_sent(service, dicom):
    clip = dicom(np.random.default_rng(0).integers(0, 256, (3, 80, 90), np.uint8))
    by_hash = {"image_sha256": sha256(clip), "reader": "a", "agree": "false", "label": "mass"}
    assert give(service, "detect", clip, reader="a", agree="true").ok
    assert give(service, "detect", frame=2, marks=[BOX], **by_hash).ok
    assert "numbered 0 to 2" in give(service, "detect", frame=3, **by_hash).json()["detail"]
    assert "their frame" in give(service, "detect", marks=[BOX], **by_hash).json()["detail"]
    wide = [BOX | {"box": [0, 0, 91, 10]}]
    assert "90 x 80" in give(service, "detect", frame=1, marks=wide, **by_hash).json()["detail"]
    assert [reading["frame"] for reading in stored(service, "detect", clip)] == [None, 2]


def test_a_reading_that_makes_no_sense_is_refused_and_leaves_the_earlier_one(service, image):
    sound = {"reader": "a", "agree": "false", "prediction": "cyst", "label": "mass"}
    kept = give(service, "detect", image, **sound).json()
    for fields, cause in [
        ({"label": "banana"}, "no class 'banana'"),
        ({"prediction": "banana"}, "no class 'banana'"),
        ({"version": 99}, "no version 99"),
        ({"version": 10**30}, "version"),
        ({"agree": "true"}, "agrees with 'cyst'"),
        ({"agree": ""}, "agree: is required"),
        ({"prediction": "clear", "label": "clear"}, "that very label"),
        ({"frame": 1}, "numbered 0 to 0"),
        ({"frame": -1}, "frame"),
        ({"marks": [BOX | {"label": "banana"}]}, "no class 'banana'"),
        ({"marks": [BOX | {"box": [100, 100, 161, 120]}]}, "outside the image"),
        ({"marks": [BOX | {"box": [-1, 0, 20, 20]}]}, "outside the image"),
        ({"marks": [BOX | {"box": [60, 20, 10, 70]}]}, "top left"),
        ({"marks": '[{"label": "mass", "box": [0, 0, NaN, 9]}]'}, "marks"),
        ({"marks": [{"label": "mass", "outline": [[0, 0], [5, 5], [9, 9]]}]}, "encloses nothing"),
        ({"marks": [{"label": "mass"}]}, "either a box or an outline"),
        ({"marks": "mass"}, "JSON"),
        ({"marks": []}, "none is of the class 'mass'"),
        ({"marks": [BOX], "label": "clear"}, "has none"),
        ({"marks": [BOX] * 201}, "at most 200"),
        ({"note": "x" * 5001}, "at most 5000"),
        ({"note": "x" * 2**21}, "size"),
        ({"reader": "x" * 101}, "up to 100"),
        ({"image_sha256": "0" * 64}, "not the hash"),
        ({"image_sha256": "../a"}, "image_sha256"),
    ]:
        answer = give(service, "detect", image, **sound | fields)
        assert (answer.status_code, cause in answer.text, len(answer.text) < 1000) == (422, True, True), answer.text
    assert "'image' is missing" in give(service, "detect", **sound).json()["detail"]
    assert give(service, "classify", image, **sound | {"label": "cyst"}).status_code == 422
    assert stored(service, "detect", image) == [kept]


def test_agreement_with_a_label_is_checked_against_the_champion_if_no_prediction_is_sent(service, trained, scan):
    predicted = trained("detect").predict(scan[0]).label
    other = "mass" if predicted != "mass" else "cyst"
    assert give(service, "detect", scan[0], agree="true", label=other).status_code == 422
    assert give(service, "detect", scan[0], agree="true", label=predicted).json()["prediction"] == predicted


def test_another_registered_version_takes_feedback_in_its_own_classes(service, trained, image):
    model = trained("mil")
    classes = model.card.classes.model_copy(update={"names": ("low", "high"), "positive": "high"})
    number = service.register(model.with_card(classes=classes, shares=(1.0,)))
    assert give(service, "mil", image, reader="a", agree="false", label="high", version=number).status_code == 201
    assert give(service, "mil", image, reader="a", agree="false", label="mass", version=number).status_code == 422
    assert give(service, "mil", image, reader="a", agree="false", label="mass").status_code == 201
    assert [(one["version"], one["label"]) for one in stored(service, "mil", image)] == [(number, "high"), (1, "mass")]


def test_damaged_feedback_files_are_named_and_the_rest_is_exported(service, image):
    assert give(service, "raw", image, agree="true", note="sound").ok
    (folder,) = (service.home / "feedback").glob("raw-*")
    damaged = {"0-empty.json": "", "1-cut.json": '{"format_version": 1, "ti', "2-list.json": "[]", "3-é.json": "{}"}
    for name, content in (damaged | {"4-format-1.json": FORMAT_1_ENTRY}).items():
        (folder / name).write_text(content)
    export, rows = exported(service, "raw")
    assert {("True", "sound"), ("False", "Größe")} <= {(row["agree"], row["note"]) for row in rows}
    assert unquote(export.headers["X-Skipped-Files"]).split(", ") == list(damaged)
    assert export.headers["X-Skipped-Count"] == "4"
    assert all((folder / name).exists() for name in damaged)
