"""A results folder holds one whole result, and loses nothing."""

import itertools

import pytest

import gbray
from gbray.core import storage
from gbray.core.storage import swap
from gbray.data.source import Source
from gbray.report import folder
from gbray.report.out import check_study_out, write_failure, write_result
from gbray.study.audit import check_data

FIRST = {"summary.json": b"1", "split.csv": b"1", "model/model.json": b"same", "figures/training-a é.png": b"1"}
SECOND = {"summary.json": b"2", "split.csv": b"2", "model/model.json": b"same", "figures/training-b.png": b"2"}
MINE = {"notes.txt": b"mine", "figures/mine.png": b"mine"}


@pytest.fixture(params=["local", "s3"])
def out(request, tmp_path):
    root = str(tmp_path) if request.param == "local" else f"{request.getfixturevalue('s3')}/{tmp_path.name}"
    return f"{root}/out"


def content(out):
    names = [name for name in storage.list_files(str(out)) if not name.endswith(".gbray-result.json")]
    return {name: storage.read(f"{out}/{name}") for name in names}


def put(out, files):
    for name, text in files.items():
        storage.write(f"{out}/{name}", text)


def under(subfolder, files):
    return {f"{subfolder}/{name}": text for name, text in files.items()}


def test_another_result_is_moved_aside_and_the_users_files_stay(out, capsys):
    write_result(out, "study", FIRST)
    put(out, MINE)
    write_result(out, "study", SECOND)
    assert content(out) == SECOND | MINE | under("earlier/1", FIRST)
    assert f"moved to {out}/earlier/1" in capsys.readouterr().err
    write_result(out, "study", FIRST)
    assert content(out) == FIRST | MINE | under("earlier/1", FIRST) | under("earlier/2", SECOND)


def test_the_same_result_is_replaced_unless_it_was_edited(out):
    write_result(out, "study", FIRST)
    folder.add_to_result(out, "phantoms.png", b"added")
    write_result(out, "study", FIRST | {"summary.json": b"again"})
    assert content(out) == FIRST | {"summary.json": b"again"}
    put(out, {"summary.json": b"edited"})
    write_result(out, "study", FIRST)
    assert content(out) == FIRST | under("earlier/1", FIRST | {"summary.json": b"edited"})


def test_a_users_file_with_a_results_name_is_refused_before_the_study_starts(out, manifest):
    put(out, {"metrics.csv": b"mine"})
    with pytest.raises(gbray.InputError, match=r"no part of an earlier result: metrics\.csv"):
        gbray.run(task="mil", data=manifest, out=out)
    assert content(out) == {"metrics.csv": b"mine"}


def failing(patch, step):
    """Makes the write or move with this number fail."""
    steps = itertools.count()

    def wrap(real):
        def call(*arguments):
            if next(steps) == step:
                raise OSError("no room")
            real(*arguments)

        return call

    patch.setattr(storage, "write", wrap(storage.write))
    patch.setattr(storage, "move", wrap(storage.move))


@pytest.mark.parametrize("key", ["same", "other"])
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_failure_at_any_step_leaves_the_old_result_whole(out, key, is_killed):
    new = SECOND if key == "other" else FIRST | {"summary.json": b"again"}
    write_result(out, "study", FIRST)
    recover = swap.recover
    for step in range(16) if out.startswith("/") else (3, 8, 14):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="no room"):
            failing(patch, step)
            patch.setattr(swap, "recover", (lambda _: None) if is_killed else recover)
            write_result(out, "study", new)
        if is_killed:
            shown = {name: text for name, text in content(out).items() if name in FIRST | new}
            assert shown == FIRST or "summary.json" not in shown
            assert folder.kind_in(out) == "study"
        assert content(out) == FIRST


def test_a_failures_files_stay_apart_from_a_result_and_go_with_the_next(out):
    assert write_failure(out, "problems.csv", b"bad") == f"{out}/problems.csv"
    write_result(out, "study", FIRST | {"failures.txt": b"its own"})
    assert write_failure(out, "failures.txt", b"later") == f"{out}/failed/failures.txt"
    assert content(out) == FIRST | {"failures.txt": b"its own", "failed/failures.txt": b"later"}
    write_result(out, "study", FIRST)
    assert content(out) == FIRST


def test_a_check_leaves_a_studys_audit_alone(out, manifest):
    study = {"summary.json": b'{"model_uri": "models:/old/1"}', "audit.csv": b"the study's"}
    put(out, study)
    for _ in range(2):
        _, files = check_data(str(manifest), [], out)
    assert files["table"] == f"{out}/check/audit.csv"
    assert content(out).keys() == {*study, "check/audit.csv", "check/contact-sheet.png"}
    assert content(out).items() >= study.items()


def test_a_second_evaluation_keeps_the_first(trained, edit_manifest, tmp_path):
    trained("mil").save(str(tmp_path / "frozen"))

    def evaluate(labels):
        data = edit_manifest(lambda row: row["label"] in labels and row)
        gbray.evaluate(tmp_path / "frozen", data, out=tmp_path / "out")
        return content(tmp_path / "out")

    evaluate({"cyst", "mass"})
    first = evaluate({"cyst", "mass"})
    assert not (tmp_path / "out/earlier").exists()
    assert evaluate({"mass"}).items() >= under("earlier/1", first).items()
    assert not [path for path in (tmp_path / "out").rglob("*") if path.stat().st_mode & 0o077]


@pytest.mark.parametrize(
    ("data", "out"),
    [
        ("data", "link/results"),
        ("link", "data/results"),
        ("data", "elsewhere/results"),
        ("data", "with-linked-figures"),
        ("data/manifest.csv", "link"),
        ("elsewhere/linked.csv", "data"),
    ],
)
def test_no_link_leads_the_results_into_the_data(tmp_path, data, out):
    put(tmp_path, {"data/manifest.csv": b"", "elsewhere/a.png": b"", "with-linked-figures/notes.txt": b""})
    links = {"link": "data", "data/benign": "elsewhere", "elsewhere/circle": "data"}
    links |= {"with-linked-figures/figures": "data", "elsewhere/linked.csv": "data/manifest.csv"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    with pytest.raises(gbray.InputError, match="among the data's own files"):
        check_data(str(tmp_path / data), [], str(tmp_path / out))
    check_study_out(str(tmp_path / "apart"), Source(path=str(tmp_path / data)))
