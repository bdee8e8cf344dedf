"""Whole studies of the segmenter, and of models that find their own region of interest."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gbray
from gbray.core.errors import InputError
from gbray.data.phantoms import LESIONS, phantom, write_phantoms
from gbray.data.pixels.images import encode_png, read_mask
from gbray.evaluation import plain
from gbray.evaluation.calibration import Calibration
from gbray.models.seen import Seen
from gbray.study.config.document import read_document
from gbray.study.config.spec import parse_study
from gbray.study.inputs import gather_inputs
from gbray.study.planning.regions import RegionPlan
from gbray.study.store.stages import StageStore
from gbray.tasks.labels import LabelScoring
from gbray.tasks.outputs import Labels, Ungraded

HEAD = {"freeze": "all", "model": "test_resnet", "weights": "none", "image_size": 128, "views": 3, "epochs": 10}
MIL = {"features": "paper", "patch_size": 16, "groups": "equal"}


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    """Other people than those of `trained`, all with a lesion."""
    manifest = write_phantoms(tmp_path_factory.mktemp("others"), 16, seed=9, labels=LESIONS)
    manifest.write_text(manifest.read_text().replace("subject-", "other-"))
    return manifest


@pytest.fixture(scope="module")
def finder(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finder")
    trained("segment").save(str(folder))
    return str(folder)


def test_an_ensemble_of_two_classes_gives_millimetres(manifest, read_csv, tiny_segmenter, tmp_path, command):
    lines = ["image,mask,patient,spacing"]
    for row in read_csv(manifest):
        values = read_mask((manifest.parent / row["mask"]).read_bytes()) * np.uint8(1 + (row["label"] == "mass"))
        (tmp_path / row["mask"]).write_bytes(encode_png(values))
        lines.append(f"{manifest.parent / row['image']},{row['mask']},{row['patient']},0.5")
    (tmp_path / "m.csv").write_text("\n".join(lines))
    data, out = {"path": tmp_path / "m.csv", "mask_classes": {"1": "cyst", "2": "mass <1/2>"}}, tmp_path / "a/out"
    arms = {"head": HEAD, "whole": tiny_segmenter}
    summary = gbray.run(name="outlines", task="segment", data=data, arms=arms, ensemble=True, out=out)
    assert (summary.metric, summary.unit, summary.flaws) == ("dice", "mm", [])
    assert summary.test["dice"]["value"] > 0.6 and {"hd95/cyst", "false_regions/mass <1/2>"} <= summary.test.keys()
    page = (out / "report.html").read_text()
    assert "HD95, in mm" in page and "mass &lt;1/2&gt;" in page and (out / "figures/sizes.png").exists()

    row = next(row for row in read_csv(out / "predictions.csv") if row["label"] == "cyst")
    done = command("gbray", "predict", "outlines", row["image"], "--spacing", "0.5", "--save-masks", tmp_path / "masks")
    answer, (stored, *_) = json.loads(done.stdout), json.loads(row["regions"])
    assert (answer["regions"][0]["unit"], answer["label"]) == ("mm", "cyst")
    assert answer["regions"][0]["area"] == pytest.approx(stored["area"], rel=0.01)
    assert read_mask(Path(answer["mask"]).read_bytes()).sum() / 4 == pytest.approx(stored["area"], rel=0.05)

    evaluation = gbray.evaluate("outlines", data, out=tmp_path / "a/again")
    assert evaluation.test["dice"]["value"] == pytest.approx(summary.test["dice"]["value"], abs=0.005)


def test_a_study_trains_a_region_model_in_each_fold(others, tiny_segmenter, tmp_path):
    settings = {"name": "raw", "task": "mil", "data": others, "split": {"folds": 2}}
    settings["params"] = MIL | {"region": tiny_segmenter | {"epochs": 40}}
    inputs = gather_inputs(parse_study(read_document(None, [], settings)))
    *folds, refit = RegionPlan(inputs, inputs.study.region_study, StageStore(str(tmp_path))).chains
    for chain, split in zip(folds, inputs.splits, strict=True):
        learned = {sample.patient for sample in inputs.dataset.take(chain.stages[0].train)}
        assert chain.test.test == split.test and not learned & {one.patient for one in inputs.dataset.take(split.test)}
    assert len(refit.stages[0].train) == 32

    summary = gbray.run(out=tmp_path / "out", **settings)
    assert (summary.region.images, summary.region.drawn, summary.winner.needs_region) == (32, 32, False)
    assert summary.region.dice["value"] > 0.7 and summary.test["accuracy"]["value"] > 0.8
    assert "found by itself" in (tmp_path / "out/report.html").read_text()
    image, _ = phantom("cyst", np.random.default_rng(3))
    explained = gbray.load("raw").explain(image)
    assert explained.prediction.label == "cyst" and explained.prediction.regions_of_interest and explained.heat.any()
    assert gbray.run(out=tmp_path / "out", **settings).stages["run"] == 0


def test_a_named_region_model_replaces_masks_and_is_stored_inside(others, finder, trained, read_csv, tmp_path):
    rows = [f"{others.parent / row['image']},{row['label']},{row['patient']}" for row in read_csv(others)]
    (tmp_path / "clear.png").write_bytes(encode_png(phantom("clear", np.random.default_rng(5))[0]))
    data, out = tmp_path / "m.csv", tmp_path / "a/out"
    data.write_text("\n".join(["image,label,patient", *rows, "clear.png,mass,other-099"]))
    params = {"model": "paper-cnn", "image_size": 96, "epochs": 2, "region": finder}
    summary = gbray.run(name="found", task="classify", data=data, params=params, split={"folds": 2}, out=out)
    assert (summary.region.not_found, summary.region.drawn) == (1, 0)
    assert summary.confusion["image"]["mass"]["no region"] == 1
    assert {row["image"]: row["prediction"] for row in read_csv(out / "predictions.csv")}["clear.png"] == "no region"
    assert finder not in (out / "model/model.json").read_text() + (out / "model-card.md").read_text()
    image, _ = phantom("cyst", np.random.default_rng(3))
    assert gbray.load(out / "model").predict(image).regions_of_interest == trained("segment").predict(image).regions


@pytest.mark.parametrize("kind", ["segment", "detect"])
def test_a_callers_mask_wins_and_no_region_is_an_answer(trained, kind):
    finder = trained(kind)
    model = replace(trained("classify"), region_model=finder).with_card(region_classes=finder.card.classes.names)
    image, mask = phantom("cyst", np.random.default_rng(5))
    corner = np.pad(np.ones((30, 30), bool), ((0, 98), (0, 130)))
    assert model.predict(image, corner) == trained("classify").predict(image, corner)
    found = model.predict(image)
    assert found.probabilities == pytest.approx(trained("classify").predict(image, found.mask).probabilities)
    assert (found.mask[mask] > 0).mean() > 0.6
    nothing = model.explain(phantom("clear", np.random.default_rng(5))[0]).to_dict()
    assert nothing["explanations"] == nothing["prediction"]["regions_of_interest"] == []
    assert (nothing["prediction"]["label"], nothing["prediction"]["probabilities"]) == ("no region", {})


def test_the_region_models_patients_are_never_tested(edit_manifest, finder, trained, tmp_path):
    def lesions(before="z"):
        return edit_manifest(lambda row: row if row["label"] != "clear" and row["patient"] < before else None)

    study = {"task": "mil", "params": MIL | {"region": finder}, "split": {"folds": 2}}
    inputs = gather_inputs(parse_study(study | {"data": lesions()}))
    assert min(one.patient for split in inputs.splits for one in inputs.dataset.take(split.test)) >= "subject-024"
    model = replace(trained("mil"), region_model=trained("segment"))
    model.with_card(region_classes=("foreground",), seen=Seen(salt="")).save(str(tmp_path / "model"))
    evaluation = gbray.evaluate(tmp_path / "model", lesions(), out=tmp_path / "a/out")
    assert (evaluation.images, evaluation.region.drawn) == (8, 8)
    with pytest.raises(InputError, match=r"params\.region=auto"):
        gather_inputs(parse_study(study | {"data": lesions(before="subject-024")}))


def test_a_class_without_regions_is_refused_for_that(manifest):
    params = {"model": "paper-cnn", "region": "auto"}
    with pytest.raises(InputError, match="12 of the 12 that are labelled 'clear' have none"):
        gather_inputs(parse_study({"task": "classify", "data": str(manifest), "params": params}))


def test_an_image_without_a_grade_is_wrong_whatever_its_label(phantoms):
    cyst, mass = (next(one for one in phantoms.samples if one.label == label) for label in LESIONS)
    samples = [replace(one, patient=patient) for one, patient in zip([cyst, cyst, mass, mass], "aabc", strict=True)]
    classes = LabelScoring.find_classes(replace(phantoms, samples=tuple(samples)), "mass")
    silent = Ungraded.among(classes).calibrated(Calibration(intercept=3))
    outputs = [silent, Labels(classes, np.array([0.9, 0.1])), silent, Labels(classes, np.array([0.2, 0.8]))]
    for rule in ("any", "majority"):
        scoring = LabelScoring(classes.model_copy(update={"patient_rule": rule}))
        figures = plain(scoring.measure(samples, outputs, np.ones((1, 4))))
        assert [figures[name] for name in ("accuracy", "recall", "specificity")] == [0.5] * 3
        assert (figures["patient_specificity"], figures["patient_recall"]) == (1, 0.5)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["task=segment", "sensitivity=0.9"], "no threshold to set"),
        (["task=detect", "params.region=auto"], "region"),
        (["task=classify", "params.region=auto", "params.crop=false"], "no use for a region"),
        (["task=mil", "arms={a: {}, b: {region: auto}}"], "same regions"),
        (["task=mil", "params.region={epoch: 3}"], "params.region: unknown key"),
        (["task=mil", "params.region_classes=liver"], "params.region names"),
    ],
)
def test_what_cannot_be_done_is_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        parse_study(read_document(None, ["data=x", *overrides], {}))
