"""A manifest's cells as people fill them in."""

import unicodedata

import pytest

from gbray.study.audit import check_data


def manifest(folder, header, *rows):
    return folder.put("m.csv", "\n".join([header, *rows]))


@pytest.mark.parametrize("blank", ["NA", "n/a", "#N/A", "nan", "-"])
def test_na_is_a_blank(blank, folder):
    folder.images("a.png", "b.png", "c.png")
    rows = [f"{name}.png,NA,{blank},{blank},{','.join([blank] * 4)}" for name in "bc"]
    manifest(folder, "image,label,patient,mask,x0,y0,x1,y1", "a.png,cyst,p1,,1,2,11,12", *rows)
    assert [(error.row, "no patient" in error.cause) for error in folder.errors(patient=None)] == [(3, True), (4, True)]
    assert sorted((one.label, len(one.marks)) for one in folder.load().samples) == [("NA", 0), ("NA", 0), ("cyst", 1)]


@pytest.mark.parametrize(
    ("label", "severity"), [("benign.", "error"), ("Benign?", "error"), ("bengin", "warning"), ("total", "warning")]
)
def test_a_stray_label_is_reported_with_its_row(label, severity, folder):
    labels = ["benign", "malignant"] * 6 + [label]
    folder.images(*(f"{number}.png" for number in range(13)))
    manifest(folder, "image,label", *(f"{number}.png,{label}" for number, label in enumerate(labels)))
    (found,) = folder.errors() if severity == "error" else folder.warnings()
    assert (found.row, found.name, f"'{label}'" in found.detail) == (14, "12.png", True)


def test_classes_that_are_close_by_design_are_not_strays(folder):
    labels = ["HER2+", "HER2-", "birads 4a", "birads 4b", "birads 4a"] * 2
    folder.images(*(f"{number}.png" for number in range(10)))
    manifest(folder, "image,label", *(f"{number}.png,{label}" for number, label in enumerate(labels)))
    assert folder.load().remarks == ()


@pytest.mark.parametrize(
    "written",
    [
        "scans/benign/é1",
        "é1.png",
        "SCANS/Benign/É1.PNG",
        "scans/benign/é1.jpg",
        "C:\\Users\\me\\export\\benign\\é1.png",
        "/content/drive/scans/benign/é1.png",
        "data/scans/benign/é1.png",
        unicodedata.normalize("NFD", "scans/benign/é1.png"),
    ],
)
def test_a_path_that_only_one_file_can_mean_is_read(written, folder):
    folder.images("scans/benign/é1.png")
    folder.put("masks/é1.png", folder.mask((1, 2, 11, 12)))
    manifest(folder, "image,mask,label", f"{written},masks/é1.png,cyst")
    dataset = folder.load()
    assert [(one.name, one.marks[0].box) for one in dataset.samples] == [("scans/benign/é1.png", (1, 2, 11, 12))]
    assert [(one.row, one.severity) for one in dataset.remarks] == [(2, "note")]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("1.png", "several could be meant"),
        ("a/2.png", "is missing"),
        ("/old/a/2.png", "is missing"),
        ("c/2.png", "is missing"),
        ("3.png", "is missing"),
    ],
)
def test_a_path_is_never_given_another_cases_file(written, cause, folder):
    folder.images("a/1.png", "b/1.png", "b/2.png", "b/3.png")
    manifest(folder, "image,label", f"{written},cyst", "b/3.png,cyst")
    assert [(error.row, cause in error.cause) for error in folder.errors()] == [(2, True)]


def test_without_a_label_column_what_is_marked_is_a_lesion(folder):
    folder.images("a.png", "b.png", "c.png")
    folder.put("mask.png", folder.mask((1, 2, 11, 12)))
    manifest(folder, "image,mask,x0,y0,x1,y1", "a.png,mask.png", "b.png,,1,2,11,12", "c.png")
    assert [one.label for _, one in sorted(folder.samples().items())] == ["lesion", "lesion", "no lesion"]


def test_a_test_set_of_one_class_gets_a_warning(folder):
    folder.images(*(f"{number}.png" for number in range(10)))
    sides = ["train"] * 6 + ["val"] * 2 + ["test", "train"]
    path = manifest(folder, "image,label,split", *(f"{n}.png,{'ab'[n % 2]},{side}" for n, side in enumerate(sides)))
    (finding,) = check_data(str(path), ["data.patient=none"], None)[0].audit.findings
    assert finding.severity == "warning" and "only one class, and has no image of the class 'b'" in finding.message
