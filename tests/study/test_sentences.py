"""Each sentence of the verdict, the methods and the card, against the run that it describes."""

import re
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from gbray.core.errors import InputError
from gbray.models.tasks import TASKS
from gbray.report.files import split_table
from gbray.report.pages.page import figure_files
from gbray.study.clock import Clock
from gbray.study.config.document import read_document
from gbray.study.config.spec import parse_study
from gbray.study.inputs import gather_inputs
from gbray.study.planning.ensembles import EnsemblePlan
from gbray.study.planning.schedule import Schedule
from gbray.study.planning.search import SearchPlan
from gbray.study.reporting import writing
from gbray.study.reporting.results import Results
from gbray.study.store.code import code_key
from gbray.study.store.stages import StageStore
from gbray.study.worker import StageWorker
from gbray.tasks.classes import order_grades
from gbray.tasks.outputs import Boxes

TINY = {"model": "test_resnet", "weights": "none", "image_size": 32, "epochs": 4, "crop": False, "lr": 0.01}


@pytest.fixture
def study(tmp_path):
    """Runs one without Ray."""

    def run(**settings):
        inputs = gather_inputs(parse_study(read_document(None, [], settings | {"storage": tmp_path})))
        store, task = StageStore(str(tmp_path)), inputs.study.task
        plan = (
            EnsemblePlan(inputs, store, Clock(inputs.study.time_limit)) if inputs.recipes else SearchPlan(inputs, store)
        )
        given = inputs.pool, inputs.classes, inputs.weights_by_key
        schedule, worker = (
            Schedule(plan, lambda _: None),
            StageWorker(task, TASKS[task], code_key(task), *given, store, 30),
        )
        while work := schedule.take():
            worker.run(work.payload, lambda _: None)
            schedule.finish(work.key, None)
        results = Results(plan, plan.outcome)
        summary = results.summary("", "", schedule.counts)
        methods, card = writing.methods(results, summary), writing.model_card(results, summary, results.winner)
        return SimpleNamespace(**locals(), winner=plan.outcome.winner, cases=results.cases(plan.outcome.headline))

    return run


@pytest.fixture
def bags(tmp_path):
    """Sixty, of which the twenty positives are plain to see."""
    random = np.random.default_rng(0)
    rows = [[int(bag % 3 == 0), bag, *(random.normal(size=4) + 9 * (bag % 3 == 0))] for bag in range(60)]
    (tmp_path / "bags.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    return {"task": "mil", "data": tmp_path / "bags.csv"}


def test_a_tie_is_called_one(study, bags):
    ran = study(**bags, split={"test": 0.3}, arms={"first": {}, "second": {"variance": 0.9}})
    assert ran.summary.arms["first"].val["accuracy"] == ran.summary.arms["second"].val["accuracy"] == 1
    assert ran.summary.verdict.startswith(
        "'first' ties with 'second' at a validation accuracy of 1.000, and was chosen only"
    )
    assert "42 bags for training and 18 bags for testing" in ran.methods and "patients" not in ran.card["Data"]


def test_only_what_a_sampler_proposed_is_called_its_and_an_arm_may_have_no_search(study, bags):
    settings = bags | {"split": {"test": 0.3}, "search": {"variance": {"uniform": [0.5, 1]}}}
    ran = study(**settings, arms={"free": {}, "fixed": {"variance": 0.9}}, trials=5, cohort=3)
    assert Counter(chain.arm for chain in ran.plan.chains) == {"free": 5, "fixed": 1}
    assert (
        "For 'free', we tried 5 settings of variance, 3 drawn at random and 2 proposed by a TPE sampler." in ran.methods
    )
    assert "The arm 'fixed' was not searched." in ran.methods
    few = study(**settings, trials=3).methods
    assert "We tried 3 settings of variance, drawn at random." in few and "TPE" not in few


def test_folds_are_all_counted_and_their_seeds_are_named(study, bags):
    ran = study(**bags, split={"folds": 3}, seeds=2)
    assert (
        "That is the mean over 2 seeds." in ran.summary.verdict and "3 folds, anew for each of 2 seeds" in ran.methods
    )
    header, *rows = split_table(ran.inputs.dataset, ran.inputs.splits)
    assert header == ["split", "train", "test", "test: 0", "test: 1"] and len(rows) == 6
    assert sum(int(row[-1]) for row in rows) == 2 * 20
    assert ran.summary.readings["recall"].words == "40 of 40 '1' bags called '1'"


def test_too_few_positives_cannot_support_a_sensitivity(study, bags):
    few = study(**bags, split={"test": 0.5}, sensitivity=0.95)
    assert "finds 100% of 10 held-out '1' images. So few cannot support the sensitivity of 0.95" in few.methods
    assert "at most about 91%" in few.card["Threshold"]
    assert "cannot" not in study(**bags, split={"test": 0.5}, sensitivity=0.9).methods


def test_a_collapsed_gan_gave_no_images(study, manifest, monkeypatch):
    settings = {"task": "classify", "data": manifest, "params": TINY | {"synthetic": 0.5}}
    settings["params"]["gan"] = {"epochs": 1, "image_size": 16, "width": 4}
    monkeypatch.setattr("gbray.classify.synthetic.COLLAPSE_DIVERSITY", np.inf)
    collapsed = study(**settings)
    assert collapsed.winner.val["gan/images_used"] == 0
    for text in (collapsed.methods, collapsed.card["Model"]):
        assert "no synthetic image was used" in text and "DCGAN" not in text
    monkeypatch.setattr("gbray.classify.synthetic.COLLAPSE_DIVERSITY", -1)
    sound = study(**settings, seeds=[1])
    assert f"also used {sound.winner.val['gan/images_used']:.0f} synthetic images" in sound.methods


def test_three_graded_classes_on_several_seeds(study, edit_manifest):
    grades = {"clear": "grade 2", "cyst": "grade 3", "mass": "grade 10"}
    data = edit_manifest(lambda row: row | {"label": grades[row["label"]]})
    ran = study(task="classify", data=data, params=TINY, seeds=3, split={"test": 0.4})
    summary, samples, (record,) = ran.summary, ran.inputs.dataset.samples, ran.winner.records
    assert summary.verdict in repr(summary) and len(repr(summary)) < 400 and "mean recall" in summary._repr_html_()
    assert "as a mean over the classes" in summary.verdict and "mean recall" in summary.table()[0]
    assert f"That is seed {ran.winner.seed} alone: of 3 seeds, none did better on validation." in summary.verdict
    assert ran.winner.val["auc"] == max(chain.val["auc"] for chain in ran.plan.chains)
    assert (
        f"Their mean is {np.mean([one['auc'] for one in summary.arms['default'].by_seed.values()]):.3f}"
        in summary.verdict
    )
    assert (
        f"The weights of epoch {np.argmax([point['fitness'] for point in record.curves]) + 1} of 4 were kept"
        in ran.methods
    )
    assert f"{len(ran.cases)} images of {len(ran.cases) // 2} patients for testing" in ran.methods

    order = list(grades.values())
    true, called = np.array(
        [[order.index(samples[case.index].label), order.index(case.output.label)] for case in ran.cases]
    ).T
    kappa = summary.test["kappa"]
    assert kappa["value"] == pytest.approx(cohen_kappa_score(true, called, labels=[0, 1, 2], weights="quadratic"))
    assert -1 <= kappa["low"] < kappa["value"] <= kappa["high"] <= 1
    assert "grade 2 < grade 3 < grade 10" in summary.readings["kappa"].words
    assert summary.readings["recall/grade 3"].words.startswith(
        f"{np.sum((true == 1) & (called == 1))} of {np.sum(true == 1)} "
    )
    assert summary.test.keys() - summary.readings.keys() == {"positive_recall", "patient_positive_recall"}


def test_grades_are_ordered_by_their_names_or_by_the_user():
    assert order_grades(["TR5", "TR2", "TR4b", "TR4a"], ()) == ("TR2", "TR4a", "TR4b", "TR5")
    assert order_grades(["Severe", "mild", "none"], ()) == ("none", "mild", "Severe")
    assert order_grades(["benign", "malignant", "normal"], ()) == order_grades(["0", "1"], ()) == ()
    assert order_grades(["a", "b", "c"], ["c", "a", "b"]) == ("c", "a", "b")
    with pytest.raises(InputError, match="The data has a, b, c"):
        order_grades(["a", "b", "c"], ["a", "b"])


def test_a_time_limit_and_images_that_were_left_out(study, edit_manifest, manifest, tmp_path):
    (tmp_path / "copy.png").write_bytes((manifest.parent / "phantom-000.png").read_bytes())
    copy = {"image": str(tmp_path / "copy.png"), "mask": ""}
    data = edit_manifest(lambda row: row | copy if row["image"] == "phantom-008.png" else row)
    ran = study(task="classify", data=data, params=TINY | {"epochs": 1}, time_limit=500)
    assert f"Within a time limit of 500 s, we trained {len(ran.plan.chains)} models (default)." in ran.methods
    assert "The data was 58 images of 30 patients" in ran.methods and "A further 2 were left out" in ran.methods
    assert "In 2 cases, the image has a copy with another label, so they are left out." in ran.card["Limits"]
    assert not re.search(r"\d x |\(row|Shortcut:|data\.\w+=", ran.card["Limits"])


def test_a_detector_is_counted_by_box_by_image_and_by_patient(study, manifest, tiny_detector):
    ran = study(
        task="detect", data=manifest, positive="mass", params=tiny_detector | {"epochs": 25}, split={"test": 0.4}
    )
    summary, samples = ran.summary, ran.inputs.dataset.take(case.index for case in ran.cases)
    matrix, words = summary.confusion["image"], {name: reading.words for name, reading in summary.readings.items()}
    found, masses = matrix["mass"]["mass"], sum(matrix["mass"].values())
    assert words["sensitivity"] == f"{found} of {masses} 'mass' images called 'mass'"
    assert summary.test.keys() <= words.keys()
    for name in (
        "sensitivity",
        "positive_specificity",
        "patient_sensitivity",
        "recall",
        "precision",
        "recall/cyst",
        "specificity",
    ):
        count, whole = map(int, re.match(r"(\d+) of (\d+) ", words[name]).groups())
        assert summary.test[name]["value"] == pytest.approx(count / max(whole, 1))
    assert f" of {masses // 2} 'mass' patients" in words["patient_sensitivity"]
    scores = [case.raw.probabilities["mass"] for case in ran.cases]
    assert summary.test["auc"]["value"] == pytest.approx(
        roc_auc_score([one.label == "mass" for one in samples], scores)
    )
    assert summary.test["map50"]["value"] == pytest.approx(
        np.mean([summary.test[f"map50/{one}"]["value"] for one in ("cyst", "mass")])
    )

    false_boxes = Boxes(ran.inputs.classes, np.array([[30 * n, 0, 30 * n + 9, 9, 0.99, 0] for n in range(5)]))
    spoiled = [replace(case, output=false_boxes) for case in ran.cases]
    mass = next(row for row, sample in enumerate(samples) if sample.label == "mass")
    spoiled[mass] = replace(spoiled[mass], output=Boxes(ran.inputs.classes, np.zeros((0, 6))))
    worst = ran.results.scorer.worst(spoiled, 3)
    assert worst[0] is spoiled[mass] and ran.inputs.dataset.samples[worst[1].index].label == "mass"


@pytest.mark.filterwarnings("error:Glyph")
def test_no_name_is_drawn_as_boxes():
    figure, undrawable = Figure(), "\U0010fff0"
    axes = figure.add_subplot(title=f"By {undrawable}")
    axes.set_xticks([0, 1, 2], ["良性", undrawable, "bénin"])
    key = figure_files({"plot": figure})["figures/names.txt"].decode()
    labels = [label.get_text() for label in axes.get_xticklabels()]
    assert f"{labels[1]} {undrawable}" in key and axes.get_title() == f"By {labels[1]}"
    assert labels[2] == "bénin" and (labels[0] == "良性" or f"{labels[0]} 良性" in key)
