from concurrent.futures import ThreadPoolExecutor

import pytest

from gbray import storage


@pytest.fixture(params=["local", "s3"])
def root(request, tmp_path):
    return str(tmp_path) if request.param == "local" else f"{request.getfixturevalue('s3')}/{tmp_path.name}"


def test_files_are_written_listed_and_removed(root):
    storage.write(f"{root}/a b/ü.txt", b"old")
    storage.write(f"{root}/a b/ü.txt", b"new")
    assert storage.read(f"{root}/a b/ü.txt") == b"new"
    assert storage.list_files(root) == ["a b/ü.txt"]
    storage.remove(f"{root}/a b/ü.txt")
    assert not storage.exists(f"{root}/a b/ü.txt")
    with pytest.raises(FileNotFoundError):
        storage.read(f"{root}/a b/ü.txt")


def test_one_of_several_creators_wins(root):
    with ThreadPoolExecutor(6) as pool:
        won = list(pool.map(lambda number: storage.create(f"{root}/record", bytes([number])), range(6)))
    assert sum(won) == 1
    assert storage.read(f"{root}/record") == bytes([won.index(True)])
    assert storage.list_files(root) == ["record"]


def test_relative_paths_resolve_on_s3():
    assert storage.resolve("../masks/a.png", "s3://lab/set/images") == "s3://lab/set/masks/a.png"
