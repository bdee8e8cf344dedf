"""A manifest's other columns, and the groups that they make."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest

from gbray.core.errors import InputError
from gbray.data.bands import Bands
from gbray.data.columns import other_cells, other_headings
from gbray.data.dataset import Dataset, Sample
from gbray.data.loading import load_dataset
from gbray.data.source import Source
from gbray.data.subgroups import FEWEST_PATIENTS, check_subgroups, find_groups, shareable_groups
from gbray.data.tables import to_csv


def cohort(cells, heading="Age", images=1):
    samples = [
        Sample(f"{number}-{image}", f"p{number}", "a", "", b"", columns={heading: str(cell)})
        for number, cell in enumerate(cells)
        for image in range(images)
    ]
    return Dataset(tuple(samples), has_patients=True)


def groups_of(dataset):
    return find_groups(dataset, dataset.headings[0], range(len(dataset.samples)))


def sizes(cells):
    return [(name, len(members)) for name, members in groups_of(cohort(cells)).items()]


def test_other_columns_stay_text_and_change_no_key(phantoms, edit_manifest):
    added = {"Code": "007", "note": "x\r=1+1", "=sum": "=2+2", "": "no heading"}
    dataset = load_dataset(Source(**edit_manifest(lambda row: row | added)))
    assert dataset.key == phantoms.key
    assert [sample.name for sample in dataset.samples] == [sample.name for sample in phantoms.samples]
    table = to_csv(other_headings(dataset, ["image"]), [other_cells(dataset, dataset.samples[0])])
    assert list(csv.reader(io.StringIO(table.decode()))) == [["Code", "note", "'=sum"], ["007", "x\n=1+1", "'=2+2"]]


def test_no_heading_shadows_another_and_an_images_rows_are_joined(manifest, tmp_path):
    header = ["image", "class", "patient", "x0", "y0", "x1", "y1", "Label", "note", "note", "label (manifest)"]
    rows = [["phantom-000.png", "a", "p", at, at, 50, 50, grade, "n", "", "m"] for at, grade in ((1, "4b"), (9, "3"))]
    (tmp_path / "m.csv").write_bytes(to_csv(header, rows))
    dataset = load_dataset(Source(path=str(tmp_path / "m.csv"), root=str(manifest.parent), columns={"label": "class"}))
    assert other_headings(dataset, ["image", "label"]) == [
        "Label (manifest)",
        "note",
        "note (2)",
        "label (manifest) (2)",
    ]
    assert other_cells(dataset, dataset.samples[0]) == ["3 | 4b", "n", "", "m"]


def test_numbers_get_round_bands_and_text_and_blanks_their_own_groups():
    assert sizes([*range(21, 81), "not available", "Not  available", "not available", ""]) == [
        ("under 40", 19),
        ("40 to under 50", 10),
        ("50 to under 70", 20),
        ("70 or more", 11),
        ("not available", 3),
        ("(blank)", 1),
    ]
    assert sizes(range(41, 61)) == [("under 50", 9), ("50 or more", 11)]
    assert sizes([f"0,{number}" for number in range(10, 50)])[0] == ("under 0.2", 10)


def test_grades_are_not_cut():
    assert sizes(["10", "2", "2.0", "2", "4a", "4A", "4a"]) == [("2", 3), ("4a", 3), ("10", 1)]


@pytest.mark.parametrize("seed", range(20))
def test_no_edge_is_a_measured_value_and_no_outer_band_is_empty(seed):
    random = np.random.default_rng(seed)
    numbers = (random.lognormal(0, 1, random.integers(7, 60)) - seed % 2) * 10.0 ** random.integers(-4, 6)
    numbers[7:] *= random.random(len(numbers) - 7) < seed / 10
    bands = Bands.of(numbers.tolist(), 4)
    assert not {float(edge) for edge in bands.edges} & set(numbers[numbers != 0])
    assert (bands.name_of(numbers.min()), bands.name_of(numbers.max())) == (bands.names[0], bands.names[-1])


@pytest.mark.parametrize(
    ("counts", "shared"),
    [
        ({"a": 10, "b": 30}, {"a", "b"}),
        ({"a": 9, "b": 30}, set()),
        ({"a": 1, "b": 12, "c": 30}, {"c"}),
        ({"a": 4, "b": 5, "c": 12, "d": 30}, {"d"}),
        ({"a": 5, "b": 5, "c": 12}, {"c"}),
    ],
)
def test_neither_a_shared_group_nor_the_rest_has_too_few_patients(counts, shared):
    dataset = cohort([name for name, count in counts.items() for _ in range(count)], images=FEWEST_PATIENTS)
    assert shareable_groups(dataset, groups_of(dataset)) == shared
    assert not shareable_groups(replace(dataset, has_patients=False), groups_of(dataset))


@pytest.mark.parametrize(
    ("heading", "cells", "asked", "message"),
    [
        ("Age", range(30), "Agee", "Did you mean 'Age'"),
        ("Age", [""] * 30, "age", "is empty"),
        ("Note", [f"Mrs Secret {number}" for number in range(30)], "note", "30 different texts"),
        ("CaseID", range(30), "CaseID", "ids or dates"),
        ("Born", range(19500101, 19500131), "Born", "ids or dates"),
    ],
)
def test_a_column_that_makes_no_groups_is_refused_without_its_cells(heading, cells, asked, message):
    with pytest.raises(InputError, match=message) as refusal:
        check_subgroups(cohort(cells, heading), [asked])
    assert "Secret" not in str(refusal.value) and "1950" not in str(refusal.value)


def test_a_heading_is_found_in_any_case():
    assert check_subgroups(cohort(range(30), "Age_years"), ["age years", "AGE_YEARS"]) == ["Age_years"]
