import os
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gbray.core import storage
from gbray.core.storage.outages import OutageError, outlast, waiting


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


def test_entries_have_sizes_and_times(root):
    storage.write(f"{root}/a/b", b"12345")
    ((name, size, modified),) = storage.list_entries(root)
    assert (name, size, modified) == ("a/b", 5, pytest.approx(time.time(), abs=600))


def test_an_outage_is_outlasted_only_when_asked_and_only_so_long():
    def server(failures, patience):
        answers = iter([OutageError("S3", "away", patience)] * failures)

        def call():
            if error := next(answers, None):
                raise error
            return "answer"

        return call

    with pytest.raises(OutageError):
        outlast(server(1, 600))
    with waiting():
        assert outlast(server(2, 600)) == "answer"
        with pytest.raises(OutageError):
            outlast(server(5, 0.1))


@pytest.fixture
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.mark.parametrize(("existing", "folder", "file"), [(0o755, 0o700, 0o600), (0o2775, 0o2770, 0o660)])
def test_files_are_closed_to_others_except_a_shared_folders_group(tmp_path, open_umask, existing, folder, file):
    tmp_path.chmod(existing)
    storage.write(f"{tmp_path}/a/b/written", b"")
    storage.create(f"{tmp_path}/created", b"")
    modes = [stat.S_IMODE((tmp_path / name).stat().st_mode) for name in (".", "a", "a/b", "a/b/written", "created")]
    assert modes == [existing, folder, folder, file, file]


def test_an_open_store_is_closed_when_it_is_used(tmp_path, open_umask, command):
    for name in ("studies", "feedback", "the-users-own"):
        (tmp_path / name).mkdir()
    assert command("gbray", "store", tmp_path).returncode == 0
    modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()}
    assert modes == {"studies": 0o700, "feedback": 0o700, "the-users-own": 0o777}
