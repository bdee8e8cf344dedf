"""`gbray evaluate`, with models that learned from the first 24 of the phantoms' 30 subjects."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

import gbray
from gbray.data.pixels.images import encode_png, read_image, resize
from gbray.models.folder import OwnTest


@pytest.fixture(scope="module")
def folders(trained, tmp_path_factory):
    root = tmp_path_factory.mktemp("frozen")
    for task in ("detect", "classify"):
        trained(task).save(str(root / task))
    return root


def lesions_only(row):
    return row["label"] != "clear" and row


def test_it_leaves_out_what_was_learned_and_reports_each_site(folders, edit_manifest, read_csv, command, tmp_path):
    data = edit_manifest(lambda row: lesions_only(row | {"site": "<i>=a" if row["image"][-5] in "02468" else "b"}))
    out = tmp_path / "out"
    done = command("gbray", "evaluate", folders / "classify", data["path"], f"data.root={data['root']}", "--out", out)
    assert done.returncode == 0, done.stderr
    summary, rows = json.loads((out / "summary.json").read_text()), read_csv(out / "predictions.csv")
    assert {row["patient"] for row in rows} == {f"subject-0{number}" for number in range(25, 29)}
    assert len(read_csv(out / "left-out.csv")) == summary["left_out"] == 40
    assert {site: own["images"] for site, own in summary["sites"].items()} == {"<i>=a": 4, "b": 4}
    truth, said = [row["label"] == "mass" for row in rows], [float(row["p_mass"]) for row in rows]
    assert summary["test"]["auc"]["value"] == pytest.approx(roc_auc_score(truth, said))
    assert summary["test"]["brier"]["value"] == pytest.approx(brier_score_loss(truth, said))
    page = (out / "report.html").read_text()
    assert "phantom-000.png" in page and "&lt;i&gt;=a" in page and "<i>" not in page


def test_a_drop_from_the_model_s_own_figures_is_shown(trained, edit_manifest, tmp_path):
    model, data = trained("classify"), edit_manifest(lesions_only)
    # Swapped names make every call the opposite.
    contrary = model.card.classes.model_copy(update={"names": model.card.classes.names[::-1]})
    own = OwnTest(figures={"auc": {"value": 0.9, "low": 0.8, "high": 0.95}}, images=50, cross_validated=False)
    model.with_card(test=own, classes=contrary).save(str(tmp_path / "a/model"))
    summary = gbray.evaluate(tmp_path / "a/model", data, out=tmp_path / "a/out")
    drop = 0.9 - summary.test["auc"]["value"]
    assert f"on 8 images of '{tmp_path.name}/{Path(data['path']).name}' that" in summary.verdict
    assert summary.verdict.endswith(
        f"tested on 50 images, it had 0.900 (95% interval 0.800 to 0.950), so the figure here is {drop:.3f} lower."
    )
    assert {row[0]: row[2] for row in summary.table()}["auc"] == "0.900 (0.800 to 0.950)"
    page = (tmp_path / "a/out/report.html").read_text()
    assert "in its own study" in page and " of 4 " in summary.key_counts[0]


def test_a_crop_does_not_hide_what_was_learned(folders, edit_manifest, tmp_path):
    data = edit_manifest(lesions_only) | {"crop": [30, 20, 0, 0]}
    assert gbray.evaluate(folders / "classify", data, "same_ids=false", out=tmp_path / "a/out").left_out == 40


def test_a_resized_copy_under_a_new_id_is_found_with_its_patient(folders, edit_manifest, manifest, read_csv, tmp_path):
    for name in ("phantom-000.png", "phantom-000_mask.png"):
        (tmp_path / name).write_bytes(encode_png(resize(read_image((manifest.parent / name).read_bytes()), 240, 192)))

    def other_site(row):
        """Its ids start again at 0, and its first patient has one picture that the model knows."""
        number = int(row["patient"][-3:]) - 24
        copy = {column: str(tmp_path / row[column].replace("048", "000")) for column in ("image", "mask")}
        row |= copy | {"label": "cyst"} if row["image"] == "phantom-048.png" else {}
        return number >= 0 and row | {"patient": f"subject-{number:03}"}

    data = edit_manifest(other_site)
    with pytest.raises(gbray.InputError, match="same_ids=false"):
        gbray.evaluate(folders / "detect", data)
    summary = gbray.evaluate(folders / "detect", data, "same_ids=false", out=tmp_path / "out")
    reasons = {row["image"][-7:-4]: row["reason"] for row in read_csv(tmp_path / "out/left-out.csv")}
    assert reasons.keys() == {"000", "049"} and "near copy" in reasons["000"] and "another picture" in reasons["049"]
    assert summary.images == 10 and summary.test.keys() >= {"map50", "froc", "specificity", "brier"}


def test_classes_are_matched_by_name_and_may_be_missing(folders, edit_manifest, tmp_path):
    def evaluate(names, *overrides):
        data = edit_manifest(lambda row: row["label"] in names and row | {"label": names[row["label"]]})
        return gbray.evaluate(folders / "classify", data, *overrides, out=tmp_path / "out")

    plain = evaluate({"cyst": "cyst", "mass": "mass"})
    with pytest.raises(gbray.InputError, match=r"labels\.Bulk=NAME"):
        evaluate({"cyst": "CYST", "mass": "Bulk"})
    assert evaluate({"cyst": "CYST", "mass": "Bulk"}, "labels.bulk=mass").test == plain.test
    one_class = evaluate({"mass": "mass"})
    assert "auc" not in one_class.test and "lacks a class" in one_class.verdict
    assert np.isclose(one_class.test["recall"]["value"], plain.test["recall"]["value"])
