"""`gbray compare`, with models that learned from the first 24 of the phantoms' 30 subjects."""

import json
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from scipy.stats import ttest_rel

import gbray
from gbray.data.dataset import Dataset, Sample
from gbray.data.phantoms import LESIONS, write_phantoms
from gbray.data.pixels.crop import Margins
from gbray.data.pixels.viewport import Viewport
from gbray.evaluation import weighted_mean
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.comparisons import paired_differences
from gbray.evaluation.intervals import Resampling
from gbray.report.comparing.disagreements import count_disagreements, find_disagreements
from gbray.report.comparing.pairing import Side
from gbray.report.folder import write_result
from gbray.report.testing import Case
from gbray.tasks.classes import Classes
from gbray.tasks.outputs import Boxes


@pytest.fixture
def compare(tmp_path):
    numbers = count()

    def run(a, b, data, *overrides):
        folders = [tmp_path / f"model-{next(numbers)}" for _ in range(2)]
        for model, folder in zip((a, b), folders, strict=True):
            model.save(str(folder))
        return gbray.compare(*folders, data, *overrides, out=tmp_path / "out")

    return run


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    """Twenty other subjects, half of them with a mass."""
    return write_phantoms(tmp_path_factory.mktemp("strangers"), 20, seed=1, labels=LESIONS)


def lesions_only(row):
    return row["label"] != "clear" and row


def with_classes(model, **changes):
    return model.with_card(classes=model.card.classes.model_copy(update=changes))


def values(figures):
    return {name: figure["value"] for name, figure in figures.items()}


@pytest.mark.parametrize("task", ["detect", "segment", "classify", "mil"])
def test_a_model_does_not_differ_from_itself(task, trained, compare, edit_manifest, read_csv, tmp_path):
    data = edit_manifest(lesions_only)
    summary = compare(trained(task), trained(task), data)
    assert summary.a.test == summary.b.test
    assert values(summary.a.test) == pytest.approx(values(gbray.evaluate(tmp_path / "model-0", data).test))
    assert summary.difference == {name: {"value": 0, "low": 0, "high": 0} for name in summary.a.test}
    assert "no difference" in summary.verdict and "8 images of 4 patients" in summary.verdict
    assert read_csv(tmp_path / "out/disagreements.csv") == []


def test_the_better_model_is_named_whichever_comes_first(trained, compare, strangers, read_csv, tmp_path):
    """The same outputs under swapped names make every call the opposite."""
    good = trained("classify")
    contrary = with_classes(good, names=good.card.classes.names[::-1])
    backwards = compare(good, contrary, strangers, "same_ids=false")
    summary = compare(contrary, good, strangers, "same_ids=false")
    assert backwards.verdict.startswith("Model A is better than model B in auc")
    assert summary.verdict.startswith("Model B is better than model A in auc")
    assert summary.a.test["auc"]["value"] == pytest.approx(1 - summary.b.test["auc"]["value"])
    for name, gap in summary.difference.items():
        assert gap["value"] == pytest.approx(summary.b.test[name]["value"] - summary.a.test[name]["value"])
        assert (gap["low"], gap["high"]) == (-backwards.difference[name]["high"], -backwards.difference[name]["low"])
    assert summary.difference["brier"]["high"] < 0 and summary.findings["brier"] == "better"
    rows = read_csv(tmp_path / "out/disagreements.csv")
    assert len(rows) == summary.disagreements.images == 40
    assert all(row[f"prediction_{row['right_class'].lower()}"] == row["label"] for row in rows)
    assert summary.disagreements.only_b_right == round(40 * summary.b.test["accuracy"]["value"])
    assert (tmp_path / "out/report.html").read_text().count("<img") == 12
    assert json.loads((tmp_path / "out/summary.json").read_text())["difference"] == summary.difference


def test_a_tie_in_the_verdict_does_not_hide_missed_positives(trained, compare, strangers):
    model = trained("classify")
    summary = compare(model, model.with_card(calibration=Calibration(threshold=1)), strangers, "same_ids=false")
    assert summary.difference["auc"]["low"] < summary.difference["auc"]["value"] == 0
    assert "no clear difference" in summary.verdict and "does not show that they are equally good" in summary.verdict
    assert summary.count_table()[2] == [
        "mass",
        "20 of 20 images",
        f"{round(20 * summary.b.test['recall']['value'])} of 20 images",
    ]
    assert any("model A looks better in" in note and "recall" in note for note in summary.notes)


def test_what_either_has_learned_is_left_out(trained, compare, phantoms, edit_manifest, read_csv, tmp_path):
    a = trained("classify")
    b = a.with_card(seen=a.card.seen.including([one for one in phantoms.samples if one.patient == "subject-025"]))
    data = edit_manifest(lambda row: lesions_only(row | {"scanner": "<i>=" + row["image"][-5]}))
    summary = compare(a, b, data, "subgroups=scanner")
    for letter in "ab":
        patients = {row["patient"] for row in read_csv(tmp_path / f"out/predictions-{letter}.csv")}
        assert patients == {"subject-026", "subject-027", "subject-028"}
    reasons = {row["image"]: row["reason"] for row in read_csv(tmp_path / "out/left-out.csv")}
    assert len(reasons) == summary.left_out == 42 and reasons["phantom-050.png"].startswith("model B has learned")
    assert sum(group.images for group in summary.subgroups["scanner"].values()) == 6
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;i&gt;=2" in page and "<i>" not in page


@pytest.mark.parametrize("task", ["detect", "classify"])
def test_each_model_keeps_its_crop_and_its_spelling(task, trained, compare, strangers, tmp_path):
    a = trained(task)
    b = with_classes(a, names=("Cyst", "MASS"), positive="MASS").with_card(crop=Margins(2, 3, 2, 3))
    summary = compare(a, b, strangers, "same_ids=false")
    for number, model in enumerate((summary.a, summary.b)):
        alone = values(gbray.evaluate(tmp_path / f"model-{number}", strangers, "same_ids=false").test)
        assert {name.lower(): value for name, value in alone.items()} == pytest.approx(values(model.test))
    assert summary.disagreements.images < 10 and "crop" in summary.notes[0]


def test_kinds_of_classifier_compare_and_a_region_model_may_differ(trained, compare, strangers):
    bags = trained("mil")
    assert compare(bags, trained("classify"), strangers, "same_ids=false").metric == "auc"
    finding = replace(bags, region_model=trained("segment")).with_card(region_classes=("foreground",))
    summary = compare(bags, finding, strangers, "same_ids=false")
    assert summary.metric == "accuracy" and not summary.same_model
    assert summary.notes[0].startswith("Model A was given each image's marked region")


def test_images_in_which_a_model_finds_no_region_are_counted(trained, compare, edit_manifest):
    finding = replace(trained("classify"), region_model=trained("segment")).with_card(region_classes=("foreground",))
    data = edit_manifest(lambda row: row | {"label": row["label"].replace("clear", "cyst")})
    summary = compare(finding, finding, data)
    missed = summary.b.confusion["image"]["cyst"]["no region"]
    assert f"Model B found no region of interest in {missed} of 12 images, which count as wrong calls." in summary.notes


def test_what_cannot_be_compared_is_refused(trained, compare, manifest, edit_manifest, tmp_path):
    model = trained("classify")
    with pytest.raises(gbray.InputError, match="task is classify and model B's is detect"):
        compare(model, trained("detect"), manifest)
    with pytest.raises(gbray.InputError, match="cyst, mass and model B has stone, mass"):
        compare(model, with_classes(model, names=("stone", "mass")), manifest)
    with pytest.raises(gbray.InputError, match="No image is left to test on: model A has learned"):
        compare(model, model, edit_manifest(lambda row: row["patient"] < "subject-004" and row))
    with pytest.raises(gbray.InputError, match="for model B, a mask or box lies outside"):
        compare(model, model.with_card(crop=Margins(0, 0, 0.9, 0.9)), edit_manifest(lesions_only))
    write_result(str(tmp_path / "out"), "study", {"summary.json": b"{}"})
    with pytest.raises(gbray.InputError, match="holds a study's results"):
        compare(model, model, manifest)


def test_the_command_gives_no_verdict_on_one_class(trained, edit_manifest, command, tmp_path):
    for name in ("classify", "mil"):
        trained(name).save(str(tmp_path / name))
    data = edit_manifest(lambda row: row["label"] == "mass" and row)
    models, root = (tmp_path / "classify", tmp_path / "mil"), f"data.root={data['root']}"
    done = command("gbray", "compare", *models, data["path"], root, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert "There is no verdict" in done.stdout and "B minus A" in done.stdout and "phantom" not in done.stdout


def test_boxes_disagree_by_their_place_on_the_source_image():
    def side(left, starts):
        viewport = Viewport((100, 100), (left, 0, 100, 100))
        samples = tuple(Sample(str(number), "p", "mass", "", b"", viewport=viewport) for number in range(len(starts)))
        classes = Classes(names=("mass",), positive="mass", negative="clear")
        outputs = [Boxes(classes, np.array([[x, 10, x + 20, 30, 0.9, 0]])) for x in starts]
        cases = {index: Case(index, output, output, None) for index, output in enumerate(outputs)}
        return Side(None, None, Dataset(samples, True), cases)

    (found,) = find_disagreements(side(0, [40, 40]), side(15, [25, 40]))
    assert (found.index, found.overlap, found.right) == (1, 0.25, "both")
    assert "On 1 they name the same class" in count_disagreements([found]).in_words(2)


def test_the_interval_is_that_of_a_paired_t_test():
    random = np.random.default_rng(0)
    first = random.gamma(4, 2, 200)
    second = first + random.normal(1, 2, 200)
    resampling = Resampling(list(map(str, range(200))), ["a"] * 200, "a")
    models = ({"hd95": weighted_mean(own, resampling.weights)} for own in (first, second))
    gap = paired_differences(resampling, *models)["hd95"]
    assert (gap.low, gap.high) == pytest.approx(ttest_rel(second, first).confidence_interval(), abs=0.03)
    assert gap.finding == "worse"
