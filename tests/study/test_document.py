"""Overrides of a search's ranges, and study files that are nested without end."""

import pytest

from gbray.core.errors import InputError
from gbray.study.config.document import read_document
from gbray.study.config.spec import parse_study

SEARCH = "task: detect\ndata: scans\nsearch: {lr: {uniform: [0.1, 0.2]}, augment.scale: [0.1, 0.5]}"
DOUBLING = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 28))
CHAINED = "a0: &a0 x\n" + "".join(f"a{n}: &a{n} {{b: *a{n - 1}}}\n" for n in range(1, 100))


@pytest.mark.parametrize(
    ("override", "changed"),
    [
        ("search.lr.loguniform=[0.0003,0.005]", {"lr": {"loguniform": (0.0003, 0.005)}}),
        ("search.lr={loguniform: [0.0003, 0.005]}", {"lr": {"loguniform": (0.0003, 0.005)}}),
        ("search={lr: {loguniform: [0.0003, 0.005]}}", {"lr": {"loguniform": (0.0003, 0.005)}}),
        ("search.augment.scale.uniform=[0.2,0.4]", {"augment.scale": {"uniform": (0.2, 0.4)}}),
        ("search.batch_size.randint=[4,8]", {"batch_size": {"randint": (4, 8)}}),
    ],
)
def test_an_override_sets_one_range_and_leaves_the_others(tmp_path, override, changed):
    (tmp_path / "study.yaml").write_text(SEARCH)
    study = parse_study(read_document(str(tmp_path / "study.yaml"), [override], {}))
    ranges = {name: values.model_dump(exclude_none=True) for name, values in study.search.items()}
    assert ranges == {"lr": {"uniform": (0.1, 0.2)}, "augment.scale": {"choice": ["0.1", "0.5"]}} | changed


@pytest.mark.parametrize(
    "text",
    ["params: " + "[" * 2000 + "]" * 2000, "{a: " * 2000 + "}" * 2000, "params: &a {augment: *a}", CHAINED, DOUBLING],
    ids=["lists", "blocks", "itself", "chained aliases", "doubling aliases"],
)
def test_an_endless_study_file_is_refused(tmp_path, text):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(InputError, match=r"study\.yaml (is nested|holds) over"):
        read_document(str(tmp_path / "study.yaml"), [], {})


@pytest.mark.parametrize(
    "override",
    ["params=" + "[" * 2000 + "]" * 2000, "a." * 2000 + "b=1", "search." + "a." * 2000 + "b=[1]"],
    ids=["value", "key", "searched key"],
)
def test_an_endless_override_is_refused(override):
    with pytest.raises(InputError, match="is nested over"):
        read_document(None, [override], {})
