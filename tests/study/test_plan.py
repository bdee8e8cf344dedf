"""The plan on a real store, with the test in the place of the workers."""

import errno
import math
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from gbray.core import storage
from gbray.core.errors import DamagedStageError, SetupError, StudyFailedError
from gbray.runtime.dispatch import fair_share
from gbray.runtime.faults import LOST_NODE, Failure
from gbray.study.config.document import read_document
from gbray.study.config.spec import parse_study
from gbray.study.inputs import gather_inputs
from gbray.study.planning.schedule import Schedule
from gbray.study.planning.search import SearchPlan
from gbray.study.store.stages import Checkpoint, Record, StageStore
from gbray.tasks.weights import Weights

SEARCH = {"search": {"lr": {"loguniform": [1e-4, 1e-1]}}, "trials": 12, "cohort": 4, "seeds": 3}
CURRICULUM = {"curriculum": ["zoom2", "zoom3", "full"]}


@pytest.fixture
def start(manifest, tiny_detector, tmp_path):
    def schedule(store="store", params=None, **settings):
        document = {"task": "detect", "data": manifest, "params": tiny_detector | (params or {})} | settings
        if document["task"] != "detect":
            document["params"] = params
        inputs = gather_inputs(parse_study(read_document(None, [], document | {"storage": tmp_path / store})))
        return Schedule(SearchPlan(inputs, StageStore(str(tmp_path / store))), lambda _: None)

    return schedule


def score(stage):
    """Best at a learning rate of 0.003, and a little better on later seeds."""
    return 0.9 - abs(math.log10(stage.step.params.get("lr", 1) / 0.003)) / 5 + stage.seed / 100


def take(schedule):
    return (taken := schedule.take()) and taken.payload


def offered(schedule):
    return list(iter(lambda: take(schedule), None))


def finish(schedule, stage, fails=lambda stage: False):
    if not fails(stage):
        curves = [{"fitness": score(stage)}] * (stage.pause_after or stage.step.epochs)
        record = Record(0, 1, {}, score(stage), {"map50": score(stage)}, curves, {"epochs": 1 + stage.seed})
        schedule.plan.store.commit(stage.key, record, Weights({}))
    schedule.finish(stage.key, Failure("boom") if fails(stage) else None)


def work(schedule, order=0, limit=math.inf, fails=lambda stage: False, crowds=None):
    """Finish stages in a random order, and give those that were run. `crowds` gets each one's."""
    shuffler, running, ran = random.Random(order), [], []
    while schedule.wanted and len(ran) < limit:
        running += iter(schedule.take, None)
        taken = running.pop(shuffler.randrange(len(running)))
        if crowds is not None:
            crowds[taken.key] = taken.crowd
        ran.append(taken.payload)
        finish(schedule, ran[-1], fails)
    return ran


def test_a_search_of_one_stage_is_halved_by_epoch_and_those_that_remain_get_the_cores(start):
    schedule, crowds = start(params={"epochs": 48}, search=SEARCH["search"]), {}
    ran = work(schedule, crowds=crowds)
    assert Counter((stage.name, crowds[stage.key]) for stage in ran) == {
        ("full to epoch 3", 8): 8,
        ("full to epoch 6", 4): 4,
        ("full to epoch 12", 2): 2,
        ("full", 1): 1,
        ("test", 1): 1,
    }
    assert schedule.plan.outcome.winner.params.lr == max(ran[:8], key=score).step.params["lr"]
    assert len(schedule.plan.paused_keys()) == 7


def test_a_stage_that_all_trials_share_is_not_cut_and_gets_all_their_cores(start):
    params = {"curriculum": [{"view": "zoom2", "lr": 0.01, "epochs": 99}, {"view": "full", "epochs": 16}]}
    crowds = {}
    ran = work(start(params=params, search=SEARCH["search"], trials=2), crowds=crowds)
    assert [(stage.name, crowds[stage.key]) for stage in ran[:4]] == [
        ("zoom2", 1),
        *[("full to epoch 4", 2)] * 2,
        ("full", 1),
    ]


def test_without_halving_every_trial_trains_whole(start):
    ran = work(start(params={"epochs": 48}, search=SEARCH["search"], halving=False))
    assert Counter(stage.name for stage in ran) == {"full": 8, "test": 1}


def test_trials_of_different_lengths_are_cut_at_the_same_share(start):
    ran = work(start(search={"epochs": [16, 32], "lr": SEARCH["search"]["lr"]}, trials=4))
    assert {stage.pause_after / stage.step.epochs for stage in ran if stage.rung_of} == {1 / 8, 1 / 4}


@pytest.mark.parametrize("first", ["zoom2", {"view": "zoom2", "lr": 0.01}], ids=["searched", "shared"])
@pytest.mark.parametrize("settings", [SEARCH, {"seeds": 2, "arms": {"a": {}, "b": {"curriculum": ["zoom2", "full"]}}}])
@pytest.mark.parametrize("epochs", [2, 32])
def test_the_work_that_progress_expects_is_the_work_that_runs(start, first, settings, epochs):
    schedule = start(params={"curriculum": [first, "zoom3", "full"], "epochs": epochs}, **settings)
    expected = schedule.plan.expected_cost()
    work(schedule)
    assert expected == pytest.approx(schedule.plan.finished_cost([]))


def test_cohorts_are_halved_and_the_finalist_alone_gets_every_seed_and_a_test(start):
    schedule = start(params=CURRICULUM, **SEARCH)
    ran, outcome = work(schedule), schedule.plan.outcome
    assert Counter(stage.step.name for stage in ran) == {"zoom2": 12 + 2, "zoom3": 6 + 2, "full": 3 + 2, "test": 3}
    best = max((stage for stage in ran if stage.seed == 0 and not stage.test), key=score)
    assert (outcome.winner.params.lr, outcome.winner.seed) == (best.step.params["lr"], 2)
    assert {stage.parent for stage in ran if stage.test} == {one.stages[-1].key for one in outcome.finalists["default"]}


@pytest.mark.parametrize("params", [CURRICULUM, {"epochs": 40}], ids=["stages", "rungs"])
def test_the_plan_does_not_depend_on_which_trial_ends_first_or_on_interruptions(start, params):
    whole, crowds, pieces = {}, {}, []
    work(start("a", params, **SEARCH), order=1, crowds=whole)
    while ran := work(start("b", params, **SEARCH), order=len(pieces), limit=11, crowds=crowds):
        pieces += [stage.key for stage in ran]
    assert sorted(pieces) == sorted(whole)
    assert crowds == whole


def test_without_a_search_no_chain_waits_for_another(start):
    schedule = start(params=CURRICULUM, seeds=2)
    first, _ = offered(schedule)
    finish(schedule, first)
    assert take(schedule).parent == first.key


def test_arms_share_a_prefix_and_are_pruned_only_against_themselves(start):
    arms = {"a": {"curriculum": ["zoom2", "full"]}, "b": {"curriculum": ["zoom2", "zoom3", "full"]}}
    arms["weak"] = {"curriculum": [{"view": "zoom4", "lr": 9}, "full"]}
    schedule = start(arms=arms, **SEARCH | {"trials": 4, "seeds": 1})
    ran = Counter(stage.step.name for stage in work(schedule))
    # The weak arm's first stage sets its own rate, so its four trials share it, tie, and all go on.
    assert ran == {"zoom2": 4, "zoom3": 2, "zoom4": 1, "full": 2 + 1 + 4, "test": 3}
    assert schedule.counts == {"run": 14, "reused": 4 + 3, "failed": 0}


def test_a_failing_stage_is_retried_then_reported_and_its_arm_cannot_win(start):
    schedule = start(arms={"best": {"lr": 0.003}, "sound": {"lr": 0.03}}, seeds=2)
    ran = work(schedule, fails=lambda stage: stage.step.params.get("lr") == 0.003 and stage.seed == 0)
    assert max(Counter(stage.key for stage in ran).values()) == 2
    assert (schedule.counts["failed"], schedule.plan.outcome.winner.arm) == (1, "sound")


def test_a_study_fails_when_every_trial_does(start):
    with pytest.raises(StudyFailedError, match="12 x boom"):
        work(start(**SEARCH), fails=lambda stage: True)


def test_each_fold_searches_for_itself_and_the_winner_is_refitted_on_everything(start):
    schedule = start(split={"folds": 3}, **SEARCH | {"trials": 2})
    ran, outcome = work(schedule), schedule.plan.outcome
    for split in schedule.plan.inputs.splits:
        own = [stage for stage in ran if stage.train == split.train]
        assert len(own) == 2 + 2
        assert not {index for stage in own for index in stage.train + stage.val} & set(split.test)
    assert len(outcome.headline) == 9
    assert (len(ran[-1].train), ran[-1].val, ran[-1].settled) == (60, (), {"epochs": 2})


def test_a_choice_is_never_tried_twice(start):
    schedule = start(search={"lr": [0.1, 0.01, 0.001]}, trials=8, params={"lr": 0.5})
    work(schedule)
    assert sorted(chain.params.lr for chain in schedule.plan.chains) == [0.001, 0.01, 0.1]


def test_keys_follow_content(start, edit_manifest):
    def relabel(row):
        return row | {"label": "mass"} if row["image"] == name else row

    schedule = start(name="keys")
    (stage,), samples = offered(schedule), schedule.plan.inputs.dataset.samples
    assert start(name="keys", data=edit_manifest(lambda row: row)).take().key == stage.key
    name = next(samples[index].name for index in stage.train if samples[index].label == "cyst")
    assert start(name="keys", data=edit_manifest(relabel), positive="cyst").take().key != stage.key


def test_trials_with_different_classifiers_share_one_gan(start):
    arms = {"small": {"model": "paper-cnn"}, "other": {"model": "resnet10t", "lr": 0.1, "image_size": 64}}
    document = {"task": "classify", "arms": arms, "params": {"crop": False, "weights": "none", "synthetic": 1}}
    assert [stage.step.name for stage in offered(start(**document))] == ["gan"]


def test_the_first_commit_wins_and_a_damaged_stage_runs_again(tmp_path):
    store = StageStore(str(tmp_path))
    for value in (1, 2):
        store.commit("key", Record(0, value), Weights({}, {"w": np.full(3, value)}))
    assert (store.record("key").seconds, store.weights("key").arrays["w"].tolist()) == (1, [1, 1, 1])
    (attempt,) = Path(tmp_path).rglob("*.safetensors")
    attempt.write_bytes(attempt.read_bytes()[:-1])
    with pytest.raises(DamagedStageError):
        store.weights("key")
    assert store.record("key") is None
    store.commit("key", Record(0, 3), Weights({}))
    assert store.record("key").seconds == 3


def test_a_commit_whose_answer_was_lost_keeps_its_arrays(tmp_path, monkeypatch):
    create, store = storage.create, StageStore(str(tmp_path))
    monkeypatch.setattr(storage, "create", lambda *given: create(*given) and create(*given))
    store.commit("key", Record(0, 1), Weights({}, {"w": np.ones(2)}))
    assert store.weights("key").arrays["w"].tolist() == [1, 1]


def test_a_half_written_checkpoint_leaves_the_one_before_and_a_commit_drops_both(tmp_path):
    store = StageStore(str(tmp_path))
    for number in range(3):
        store.save_checkpoint("key", Checkpoint(number, number / 2, b"state\n%d" % number))
    assert store.load_checkpoint("key") == Checkpoint(2, 1, b"state\n2")
    latest = tmp_path / "stages/key/checkpoint-0"
    latest.write_bytes(latest.read_bytes()[:-1])
    assert store.load_checkpoint("key") == Checkpoint(1, 0.5, b"state\n1")
    store.commit("key", Record(0, 1), Weights({}))
    assert not list(tmp_path.rglob("checkpoint*"))


def test_lost_nodes_use_up_none_of_a_trials_attempts(start):
    schedule = start()
    for failure in (LOST_NODE, Failure("boom"), LOST_NODE, LOST_NODE):
        schedule.finish(schedule.take().key, failure)
    work(schedule)
    assert schedule.counts == {"run": 1, "reused": 0, "failed": 0}


def test_a_full_disk_stops_the_study_and_fails_no_trial(start):
    schedule = start()
    with pytest.raises(SetupError, match="A disk is full"):
        schedule.finish(schedule.take().key, Failure.of(OSError(errno.ENOSPC, "No space left on device")))
    assert not schedule.plan.failures


@pytest.mark.parametrize(("others", "own"), [([], 1), ([1], 0.5), ([0.25], 0.75), ([1, 1, 0.1], 0.3), ([0], 1)])
def test_studies_get_equal_parts_of_a_cluster_and_what_others_leave(others, own):
    assert fair_share(others) == pytest.approx(own)


def test_the_sampler_learns_from_the_first_stage_that_tells_trials_apart(start):
    schedule = start(params={"curriculum": [{"view": "zoom2", "lr": 0.01}, "zoom3", "full"]}, **SEARCH)
    work(schedule)
    told = [trial.value for trial in schedule.plan._searches[0].proposer.study.trials[:4]]
    assert told == [score(chain.stages[1]) for chain in schedule.plan.chains[:4]]


@pytest.mark.parametrize("order", range(4))
def test_a_failing_rung_changes_the_plan_alike_whenever_it_fails(start, order):
    def fails(stage):
        return bool(stage.rung_of) and stage.step.params["lr"] < 0.003

    settings = {"params": {"epochs": 16}, "search": SEARCH["search"], "trials": 6, "cohort": 2}
    first, other = (work(start(str(one), **settings), one, fails=fails) for one in (9, order))
    assert any(map(fails, first)) and {stage.key for stage in first} == {stage.key for stage in other}


def test_an_arm_whose_features_fail_leaves_the_others_to_finish(start, edit_manifest):
    data, arms = edit_manifest(lambda row: row["label"] != "clear" and row), {"a": {"patch_size": 16}, "b": {}}
    schedule = start(task="mil", data=data, params={"features": "paper"}, arms=arms, split={"test": 0.3})
    doomed, sibling, *others = offered(schedule)
    finish(schedule, doomed, lambda _: True)
    finish(schedule, take(schedule), lambda _: True)
    for stage in (*others[::-1], sibling):
        finish(schedule, stage)
    assert [chain.state for chain in schedule.plan.chains] == ["failed", "running"]


def test_a_resumed_study_is_as_wide_as_an_undisturbed_one(start):
    schedule = start(seeds=2)
    work(schedule, limit=2)
    assert start(seeds=2).plan.width() == 2


def test_the_survivor_of_a_few_choices_gets_all_the_cores(start):
    crowds = {}
    *_, winner, _ = work(start(params={"epochs": 16}, search={"lr": [0.1, 0.01, 0.001]}), crowds=crowds)
    assert (winner.name, crowds[winner.key]) == ("full", 1)
