"""`subgroups` in `gbray evaluate` and in a study, and what of them reaches MLflow."""

import json
from pathlib import Path

import pytest

import gbray
from gbray.data.phantoms import LESIONS, write_phantoms
from gbray.data.tables import to_csv

SCANNERS = ["Common"] * 16 + ["<i>Lesser"] * 12 + ["=Rarest"] * 2


@pytest.fixture(scope="module")
def data(tmp_path_factory, read_csv):
    """Thirty subjects of another site, with an age, a scanner and a private note."""
    manifest = write_phantoms(tmp_path_factory.mktemp("grouped"), 30, seed=2, labels=LESIONS)
    rows = read_csv(manifest)
    for row in rows:
        number = int(row["patient"][-3:])
        row |= {"Age": 31.37 + 1.3 * number, "scanner": SCANNERS[number], "Prediction": f"Secret {number}"}
    manifest.write_bytes(to_csv(list(rows[0]), [list(row.values()) for row in rows]).replace(b"'=", b"="))
    return manifest


@pytest.mark.parametrize("task", ["detect", "segment", "classify", "mil"])
def test_a_group_has_the_figures_of_its_images_alone(task, trained, data, read_csv, tmp_path):
    trained(task).save(str(tmp_path / "model"))
    out = tmp_path / "out"
    summary = gbray.evaluate(tmp_path / "model", data, "same_ids=false", "subgroups=[age,scanner]", out=out)
    rows = [row for row in read_csv(data) if float(row["Age"]) < 50]
    (tmp_path / "young.csv").write_bytes(to_csv(list(rows[0]), [list(row.values()) for row in rows]))
    young = {"path": str(tmp_path / "young.csv"), "root": str(data.parent)}
    group = summary.subgroups["Age"]["under 50"]
    assert (group.images, group.patients) == (30, 15)
    alone = gbray.evaluate(tmp_path / "model", young, "same_ids=false").test
    assert group.test == {name: pytest.approx(figure, abs=1e-5) for name, figure in alone.items()}
    row = next(row for row in read_csv(out / "predictions.csv") if row["patient"] == "subject-029")
    assert (row["scanner"], row["Prediction (manifest)"]) == ("'=Rarest", "Secret 29")
    assert {row["group"] for row in read_csv(out / "subgroups.csv")} >= {"under 50", "50 or more", "'=Rarest"}
    page = (out / "report.html").read_text()
    assert "&lt;i&gt;Lesser" in page and "<i>" not in page


def test_small_groups_and_cells_stay_in_the_results_folder(data, home, tmp_path, capfd):
    settings = {"task": "mil", "name": "grouped", "data": data, "split": {"folds": 2}}
    settings |= {"params": {"features": "paper", "patch_size": 16, "inner_folds": 2}}
    with pytest.raises(gbray.InputError, match="Did you mean 'scanner'"):
        gbray.run(**settings, subgroups=["scaner"])
    assert "Trials in MLflow" not in capfd.readouterr().err
    summary = gbray.run(**settings, subgroups=["Age", "scanner"], out=tmp_path / "out")
    patients = {name: group.patients for name, group in summary.subgroups["scanner"].items()}
    assert patients == {"<i>Lesser": 12, "=Rarest": 2, "Common": 16}
    assert "Rarest" in (tmp_path / "out/report.html").read_text()

    artifacts = home / "artifacts" / summary.run_id / "artifacts"
    shared = json.loads((artifacts / "summary.json").read_text())["subgroups"]
    assert (list(shared["Age"]), list(shared["scanner"])) == (["under 50", "50 or more"], ["Common"])
    assert "Common" in (artifacts / "report.html").read_text()
    files = [*(home / "artifacts").rglob("*"), *home.glob("*.db*"), *(tmp_path / "out/model").iterdir()]
    said = [*map(Path.read_bytes, filter(Path.is_file, files)), "".join(capfd.readouterr()).encode()]
    assert not any(word in text for text in said for word in (b"Rarest", b"Lesser", b"Secret ", b"31.37,"))

    plain = gbray.run(**settings, out=tmp_path / "plain")
    assert (plain.stages["run"], plain.test, plain.model_uri) == (0, summary.test, summary.model_uri)
