"""The registry's aliases, and where a store keeps its files."""

import shutil

import pytest

import gbray
from gbray.tracking import registry
from gbray.tracking.runs import StudyRun
from gbray.tracking.store import artifact_root, open_client


@pytest.fixture
def register(trained):
    def register(name, key, **options):
        run = StudyRun(name, key, {})
        return registry.register(run.client, run.id, trained("mil").with_card(name=name), "", {}, [], **options)

    return register


@pytest.fixture
def own_home(home, tmp_path, monkeypatch):
    """A copy of the tests' database, as making its tables takes seconds."""
    open_client()
    (tmp_path / "first é").mkdir()
    shutil.copy(home / "mlflow.db", tmp_path / "first é")
    monkeypatch.setenv("GBRAY_HOME", str(tmp_path / "first é"))
    return tmp_path / "first é"


def snapshot(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_an_old_study_does_not_take_the_candidate_back(register):
    assert [register("aliases", key) for key in ("old", "new", "old")] == [1, 2, 1]
    assert gbray.load("aliases@candidate").card.version == 2


def test_a_flawed_winner_is_no_champion_and_the_error_says_what_to_do(register):
    register("flawed", "first", flaws=["It is no better than chance."])
    with pytest.raises(gbray.InputError, match=r"(?s)no champion.*no better than chance.*gbray promote flawed 1"):
        gbray.load("flawed")
    assert gbray.load("flawed/1").card.version == 1
    register("flawed", "second")
    assert gbray.load("flawed").card.version == 2


def test_a_moved_store_works_and_does_not_return_to_its_old_place(register, own_home, tmp_path, monkeypatch):
    register("moved", "first")
    monkeypatch.setenv("GBRAY_HOME", str(own_home.rename(tmp_path / "second")))
    assert gbray.load("moved").card.version == 1
    register("moved", "second")
    assert gbray.load("moved@candidate").card.version == 2
    assert not own_home.exists()


def test_a_copied_store_touches_only_itself(register, own_home, tmp_path, monkeypatch):
    register("copied", "first")
    client = open_client()
    foreign = client.create_experiment("another tool's", f"{tmp_path.as_uri()}/artifacts")
    original = snapshot(own_home)
    monkeypatch.setenv("GBRAY_HOME", str(shutil.copytree(own_home, tmp_path / "copy")))
    register("copied", "second")
    assert snapshot(own_home) == original
    shutil.rmtree(own_home)
    assert [gbray.load(f"copied/{number}").card.version for number in (1, 2)] == [1, 2]
    assert open_client().get_experiment(foreign).artifact_location == f"{tmp_path.as_uri()}/artifacts"


def test_whoever_can_open_another_sqlite_file_can_load_its_models(register, own_home, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{own_home}/mlflow.db")
    monkeypatch.setenv("GBRAY_HOME", str(tmp_path / "one-machine"))
    register("shared", "first")
    shutil.rmtree(tmp_path / "one-machine")
    assert gbray.load("shared").card.version == 1


def test_a_database_server_needs_s3_for_its_models(manifest, free_port, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"postgresql://mlflow@127.0.0.1:{free_port()}/mlflow")
    with pytest.raises(gbray.InputError, match="Set GBRAY_STORAGE to an s3:// prefix"):
        gbray.run(task="mil", data=manifest)
    monkeypatch.setenv("GBRAY_STORAGE", "s3://lab/store")
    assert artifact_root() == "s3://lab/store/artifacts"
