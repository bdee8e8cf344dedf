"""From corrections on the review page to the next model."""

import json

import pytest

import gbray
from gbray.data.loading import load_dataset
from gbray.data.source import Source


def test_corrections_on_the_page_train_a_model_that_is_compared_with_the_champion(
    visit, service, manifest, edit_manifest, command, tiny_detector, tmp_path
):
    def with_a_missed_mass(row):
        missed = {"label": "clear", "mask": ""} if row["image"] == "phantom-002.png" else {}
        return row | missed if row["patient"] < "subject-024" else None

    def run(*arguments):
        done = command("gbray", *arguments, GBRAY_FEEDBACK=str(service.home / "feedback"))
        assert done.returncode == 0, done.stdout + done.stderr

    reader = visit("detect")
    reader.open(manifest.parent / "phantom-000.png", manifest.parent / "phantom-002.png")
    for label, corners in [("cyst", [(30, 20), (90, 70)]), ("mass", [(50, 40), (110, 100)])]:
        reader.sees("#marks", "Box 1")
        reader.page.select_option("#reading", "clear")
        reader.page.select_option("#reading", label)
        reader.drag(*corners)
        reader.page.click("#disagree")
        reader.sees("#recorded", "Your disagreement")
        reader.press("n")

    own = edit_manifest(with_a_missed_mass)
    fresh = edit_manifest(lambda row: row if row["patient"] >= "subject-024" else None, "fresh.csv")
    champion, root = tmp_path / "champion", f"data.root={manifest.parent}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", service.environment["MLFLOW_TRACKING_URI"])
        gbray.load("detect").save(str(champion))
    run("feedback", champion, own["path"], root, "--out", tmp_path / "next")
    samples = load_dataset(Source(path=str(tmp_path / "next/manifest.csv"))).samples
    corrected = {one.name[-7:-4]: one.marks for one in samples if one.columns["reader_feedback"] == "corrected"}
    assert len(samples) == 48
    assert {name: [(mark.label, mark.box) for mark in marks] for name, marks in corrected.items()} == {
        "000": [("cyst", pytest.approx((30, 20, 90, 70), abs=1))],
        "002": [("mass", pytest.approx((50, 40, 110, 100), abs=1))],
    }

    study = ["task=detect", "name=corrected", f"params={json.dumps(tiny_detector)}"]
    run("run", *study, f"data={tmp_path}/next/manifest.csv", "--out", tmp_path / "study")
    run("compare", champion, tmp_path / "study/model", fresh["path"], root, "--out", tmp_path / "compared")
    summary = json.loads((tmp_path / "compared/summary.json").read_text())
    assert summary["images"] == 12 and summary["difference"]
