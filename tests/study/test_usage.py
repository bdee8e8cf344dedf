import os
import time

import numpy as np
import pytest

from gbray.core import storage
from gbray.study.store.stages import Checkpoint, Record, StageStore
from gbray.study.store.usage import DAY, Claim
from gbray.tasks.weights import Weights


@pytest.fixture
def store(tmp_path):
    """Two studies that share a stage, of which one last ran ten days ago, and what a killed attempt left."""
    store = StageStore(str(tmp_path))
    for key in ("shared", "old", "new"):
        store.commit(key, Record(0, 1), Weights({}, {"w": np.zeros(125_000)}))
    store.save_checkpoint("unfinished", Checkpoint(0, 1, b"state"))
    for name in ("shared/lost.safetensors", "shared/checkpoint-1", "../studies/first/sides.json"):
        storage.write(storage.resolve(name, f"{tmp_path}/stages"), b"left")
    Claim(store.root, "first", "a").write(["shared", "old"])
    for file in tmp_path.rglob("*"):
        os.utime(file, (time.time() - 10 * DAY,) * 2)
    Claim(store.root, "second", "b").write(["shared", "new", "unfinished"])
    storage.write(f"{tmp_path}/stages/committing/arrays.safetensors", b"fresh")
    return store


def stages_of(store):
    return sorted(os.listdir(f"{store.root}/stages"))  # noqa: PTH208


def test_the_store_is_shown_by_study_and_nothing_goes_unasked(store, command):
    before = storage.list_files(store.root)
    shown = command("gbray", "store", "--study", "first", GBRAY_STORAGE=store.root).stdout.splitlines()
    assert [(row.split()[0], row.split()[3:]) for row in shown[2:4]] == [
        ("second", ["3", "2.0", "MB", "1.0", "MB"]),
        ("first", ["2", "2.0", "MB", "1.0", "MB"]),
    ]
    assert shown[-1] == "--prune would remove 5 files, 1.0 MB."
    assert storage.list_files(store.root) == before
    assert "Did you mean 'first'" in command("gbray", "store", store.root, "--study", "frist", "--prune").stderr


@pytest.mark.parametrize(
    ("options", "gone"), [([], []), (["--study", "first"], ["old"]), (["--older-than", 7], ["old"])]
)
def test_pruning_keeps_what_another_study_needs(store, command, options, gone):
    before = stages_of(store)
    assert command("gbray", "store", store.root, "--prune", *options).returncode == 0
    assert stages_of(store) == [key for key in before if key not in gone]
    assert len(storage.list_files(f"{store.root}/stages/shared")) == 2 and store.weights("shared")
    assert store.load_checkpoint("unfinished") and storage.exists(f"{store.root}/studies/first/sides.json")
