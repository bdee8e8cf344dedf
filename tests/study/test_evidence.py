"""Calibration, comparisons and the report, on studies of tables, which take seconds."""

import json
import re

import numpy as np
import pytest

import gbray
from gbray.runtime import cluster
from gbray.tracking.store import open_client

ARMS = {"blind": {"variance": 0.01}, "sound": {}, "twin": {"grid": {"C": 0.1}}}


@pytest.fixture(scope="module", autouse=True)
def embedded():
    with cluster.connected():
        yield


def table(path, signal, bags=120, features=12):
    """The label shows in the last feature alone. The others share one strong direction, which says nothing of it."""
    random, lines = np.random.default_rng(0), []
    for bag in range(bags):
        label = int(bag % 3 == 0)
        rows = random.normal(size=(3, features))
        rows[:, :4] += 3 * random.normal()
        rows[:, -1] += signal * label
        lines += [",".join(map(str, [label, bag, *row.round(4)])) for row in rows]
    path.write_text("\n".join(lines))
    return path


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evidence")
    settings = {"task": "mil", "name": "evidence", "data": table(folder / "bags.csv", 1.3), "arms": ARMS, "seeds": 3}
    settings |= {"split": {"folds": 3}, "params": {"variance": None}}
    return gbray.run(**settings, out=folder / "out"), settings, folder / "out"


def test_a_real_difference_is_called_and_a_twin_is_not(study, read_csv):
    summary, _, out = study
    outcomes = {(one.arm, one.reference): one.outcome for one in summary.comparisons}
    assert (outcomes["sound", "blind"], outcomes["twin", "sound"]) == ("better", "no clear difference")
    assert re.match(r"'sound' is better than 'blind': accuracy \+.* over 3 seeds, for \d+ s", summary.sentences[0])
    assert [row["sentence"] for row in read_csv(out / "comparisons.csv")] == summary.sentences


def test_a_target_sensitivity_moves_the_threshold_and_trains_nothing(study, tmp_path):
    before, settings, out = study
    after = gbray.run(**settings, sensitivity=0.95, out=tmp_path)
    assert after.stages["run"] == 0 and after.test["auc"] == before.test["auc"]
    assert before.test["recall"]["value"] < 0.9 < after.test["recall"]["value"]
    assert after.test["specificity"]["value"] < before.test["specificity"]["value"]
    assert gbray.load(out / "model").card.calibration.threshold is None
    assert gbray.load(after.model_uri).card.calibration.threshold < 0.3


def test_the_model_flags_a_bag_unlike_its_own(study):
    summary, _, out = study
    model = gbray.load(out / "model")
    assert [model.predict(np.full((3, 12), value)).unfamiliar for value in (0.0, 5.0)] == [False, True]
    assert summary.unfamiliar < 0.1


def test_evaluating_on_a_table_leaves_out_the_bags_that_were_learned(study, tmp_path):
    summary = gbray.evaluate(study[2] / "model", table(tmp_path / "more.csv", 1.3, bags=150))
    assert (summary.left_out, summary.images) == (120, 30)


def test_the_report_stands_alone_and_the_card_describes_the_version(study):
    summary, _, out = study
    page = (out / "report.html").read_text()
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    assert page.index("cross-validated") < page.index("<h2>")
    assert "120 bags" in page and "3 folds, anew for each of 3 seeds" in page
    assert (out / "figures/arms.pdf").read_bytes().startswith(b"%PDF")
    description = open_client().get_model_version("evidence", "1").description
    assert description == (out / "model-card.md").read_text() and "not a medical device" in description
    assert json.loads((out / "summary.json").read_text())["verdict"] == summary.verdict


def test_a_wide_search_on_noise_reports_chance(tmp_path):
    search = {"variance": {"uniform": [0.1, 1]}, "grid.C": {"loguniform": [0.01, 100]}}
    data = table(tmp_path / "noise.csv", 0, bags=60, features=40)
    summary = gbray.run(task="mil", data=data, search=search, trials=12, split={"folds": 3})
    assert summary.test["auc"]["low"] < 0.5 < summary.test["auc"]["high"]
    assert summary.test["accuracy"]["low"] < 2 / 3


def test_a_winner_at_chance_says_so(study, tmp_path):
    summary = gbray.run(task="mil", data=table(tmp_path / "blind.csv", 0, bags=60), split={"folds": 3})
    assert "Do not use this model" in summary.verdict and "no better than chance (0.667)" in summary.verdict
    assert study[0].flaws == []


def test_each_fold_has_its_figures_and_the_ranking_is_their_mean(study):
    summary, _, out = study
    folds = json.loads((out / "summary.json").read_text())["folds"]
    assert sorted((*fold["seeds"], fold["fold"]) for fold in folds) == [(n, one) for n in range(3) for one in "012"]
    mean = np.average([fold["test"]["auc"]["value"] for fold in folds], weights=[fold["images"] for fold in folds])
    assert summary.test["auc"]["value"] == pytest.approx(mean)
    assert f"{folds[0]['test']['auc']['value']:.3f}" in (out / "report.html").read_text().partition("By fold")[2]
