from pathlib import Path

import pytest

from gbray.cli.demo import demo_study
from gbray.core.errors import InputError
from gbray.models.tasks import TASKS
from gbray.runtime.resources import Node, Resources, fit_share
from gbray.study.audit import audit_study, load_usable
from gbray.study.config.document import read_document
from gbray.study.config.spec import parse_study

JOBS = [path for path in sorted((Path(__file__).parents[2] / "jobs").glob("*.yaml")) if path.stem != "runtime-env"]


def study(*overrides, file=None):
    return parse_study(read_document(file and str(file), overrides, {}))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("seed=3", "unknown key 'seed'. Did you mean 'seeds'"),
        ("task=detcet", "Did you mean 'detect'"),
        ("params.epoch=3", "params: unknown key 'epoch'. Did you mean 'epochs'"),
        ("params.epochs=0", "params.epochs: should be greater than or equal to 1"),
        ("params.lr=nan", "finite"),
        ("params.image_size=100", "multiple of 32"),
        ("params.optimizer=adamx", "Did you mean 'adam"),
        ("params.curriculum=[zom2, full]", "Did you mean 'zoom2'"),
        ("arms.a.lrr=1", "arms.a: unknown key 'lrr'. Did you mean 'lr'"),
        ("search.lr={loguniform: [0, 1]}", "above zero"),
        ("search.epochs={uniform: [1, 9]}", "integer"),
        ("search.augment.flp={uniform: [0, 1]}", "Did you mean 'flip'"),
        ("split={val: 0.5, test: 0.5}", "nothing to train on"),
        ("data.columns.imag=x", "Did you mean 'image'"),
        ("name=a/b", "letters, digits"),
        ("seeds=0", "count of 1"),
        ("resources={workers: 2, gpus: 0.5}", "cannot share a GPU"),
        ("epochs", "key=value"),
        ("trials=20", "there is no search"),
    ],
)
def test_a_wrong_study_is_refused_with_the_nearest_valid_name(override, message):
    with pytest.raises(InputError, match=message):
        study("task=detect", "data=x", override)


def test_searching_what_nothing_reads_is_refused():
    search = "task=classify", "data=x", "search.gan.lr={loguniform: [1e-4, 1e-3]}"
    with pytest.raises(InputError, match="would change nothing"):
        study(*search)
    assert study(*search, "params.synthetic=1").search


def test_overrides_merge_into_the_file_and_paths_start_where_they_are_written(tmp_path, monkeypatch):
    (tmp_path / "s.yaml").write_text("task: detect\npositive: no\ndata: {path: d, root: r}\nparams: {lr: 1e-3}")
    monkeypatch.chdir("/")
    assert study(file=tmp_path / "s.yaml").data.path == str(tmp_path / "d")
    changed = study("data=e", "params.epochs=5", "seeds=3", file=tmp_path / "s.yaml")
    assert (changed.data.path, changed.data.root, changed.positive, changed.seeds) == ("/e", "r", "no", (0, 1, 2))
    params = changed.params_of("default", {})
    assert (params.lr, params.epochs) == (0.001, 5)


@pytest.mark.parametrize("task", ["detect", "classify"])
def test_setting_one_augmentation_leaves_the_others(task):
    plain, changed = (
        study(f"task={task}", "data=x", *more).params_of("default", {}) for more in ([], ["params.augment.flip=0"])
    )
    assert changed.augment.model_dump() == plain.augment.model_dump() | {"flip": 0}


def test_a_study_is_named_after_its_data():
    paths = ["sets/musk1.csv", "scans v1.2/manifest.csv", "scans v1.2"]
    assert [study("task=mil", f"data={path}").title for path in paths] == ["musk1-mil", *["scans-v1-2-mil"] * 2]


def test_a_key_given_twice_is_refused(tmp_path):
    (tmp_path / "s.yaml").write_text("task: detect\nseeds: 1\nseeds: 2")
    with pytest.raises(InputError, match="'seeds' is given twice"):
        study(file=tmp_path / "s.yaml")


@pytest.mark.parametrize("job", JOBS, ids=lambda path: path.stem)
def test_the_shipped_studies_are_valid_and_the_papers_take_no_default(job):
    parsed = study("data=x", file=job)
    if job.stem.startswith(("yolo-", "gallstone-")):
        for arm in parsed.arms:
            params = parsed.params_of(arm, {})
            assert type(params).model_fields.keys() - params.model_fields_set <= {
                "init",
                "precision",
                "gan",
                "region",
                "region_classes",
            }
            assert params.augment.model_fields_set == type(params.augment).model_fields.keys()


@pytest.mark.parametrize(
    ("asked", "nodes", "width", "expected"),
    [
        ({}, [Node(2)], 1, (2, 0, 1)),
        ({}, [Node(2)], 9, (1, 0, 2)),
        ({}, [Node(8), Node(16, 2), Node(16, 2)], 3, (4, 1, 4)),
        ({}, [Node(8), Node(16, 2), Node(16, 2)], 30, (4, 0.5, 8)),
        ({"gpus": 0.25}, [Node(2, 1)], 9, (0.5, 0.25, 4)),
        ({"gpus": 0}, [Node(4, 1)], 9, (1, 0, 4)),
        ({"workers": 2}, [Node(2)], 4, (0.9, 0, 1)),
    ],
)
def test_trials_are_fitted_to_the_cluster(asked, nodes, width, expected):
    share = fit_share(Resources(**asked), nodes, width)
    assert (share.cpus, share.gpus, share.at_once) == expected


@pytest.mark.parametrize("asked", [{"gpus": 1}, {"cpus": 3}, {"workers": 5}])
def test_more_than_the_cluster_can_ever_give_is_refused(asked):
    with pytest.raises(InputError, match="can never give"):
        fit_share(Resources(**asked), [Node(2), Node(2)], 1)


def test_zoom_stages_get_smaller_inputs_unless_they_set_their_own():
    curriculum = ["zoom2", {"view": "zoom3", "image_size": 64}, "full"]
    study = parse_study({"task": "detect", "data": "x", "params": {"curriculum": curriculum}})
    assert [step.params["image_size"] for step in study.trainer.steps(study.params_of("default", {}))] == [192, 64, 224]


@pytest.mark.parametrize("task", ["detect", "classify", "mil"])
def test_each_demo_is_a_valid_study_of_sound_data(task):
    study = parse_study(demo_study(task))
    assert audit_study(study, *load_usable(TASKS[study.task], study.data)).audit.findings == []
