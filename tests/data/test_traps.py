"""Ordinary files that would give a wrong data set without a word."""

import io
import os

import numpy as np
import openpyxl
import pytest
from PIL import Image

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data.audit.copies import link_patients
from gbray.data.formats.manifest import read_manifest
from gbray.data.loading import load_dataset
from gbray.data.pixels.images import encode_png, read_image, read_mask
from gbray.data.source import Source
from gbray.models.seen import Seen
from gbray.report.pages.page import render
from gbray.study.audit import check_data

RANDOM = np.random.default_rng(0)
REGION = np.pad(np.ones((10, 10), bool), 10)


def noise():
    return RANDOM.integers(0, 256, REGION.shape, np.uint8)


def write(folder, names):
    for name in names:
        storage.write(f"{folder}/{name}", encode_png(noise()))
    return Source(path=str(folder))


def test_a_screenshot_among_a_patients_dicom_files_is_theirs(dicom, tmp_path):
    for number in range(2):
        storage.write(f"{tmp_path}/a/{number}/scan.dcm", dicom(noise(), PatientID=f"MRN{number}"))
    samples = load_dataset(write(tmp_path, ["a/0/shot.png", "a/1/shot.png"])).samples
    assert {(one.name[2], one.patient) for one in samples} == {("0", "MRN0"), ("1", "MRN1")}


def test_a_pattern_does_not_part_the_manifests_patients(manifest):
    assert len(set(link_patients(load_dataset(Source(path=str(manifest), patient=r"-(\d+)")).samples))) == 30


def test_patients_numbered_anew_in_each_class_get_a_warning_whose_advice_works(tmp_path):
    source = write(tmp_path, [f"{label}/{number}/scan.png" for label in "ab" for number in range(3)])
    (warning,) = load_dataset(source).remarks
    advised = source.model_copy(update={"patient": warning.cause.split("'")[-2]})
    assert len(set(link_patients(load_dataset(advised).samples))) == 6


@pytest.mark.parametrize("colours", [[(68, 1, 84), (253, 231, 37)], [(255, 255, 255), (255, 0, 0)]])
def test_a_mask_without_a_black_background_is_not_taken_for_one_lesion(colours):
    with pytest.raises(InputError, match="no black background"):
        read_mask(encode_png(np.array(colours, np.uint8)[REGION * 1]))
    assert read_mask(encode_png(np.full((4, 4, 3), colours[0], np.uint8))).all()


def test_a_mask_with_another_ending_is_never_trained_on_as_an_image(tmp_path):
    source = write(tmp_path, ["a/p/scan.png", "a/p/scan_left.png"])
    storage.write(f"{tmp_path}/a/p/scan-seg.png", encode_png(REGION))
    assert {one.name: len(one.marks) for one in load_dataset(source).samples} == {
        "a/p/scan.png": 1,
        "a/p/scan_left.png": 0,
    }
    storage.write(f"{tmp_path}/a/p/scan_tumor.png", encode_png(REGION))
    with pytest.raises(InputError, match="1 x the picture looks like a mask"):
        load_dataset(source)


def test_no_rows_vanish_after_an_unclosed_quote_or_on_a_second_sheet():
    with pytest.raises(InputError, match="from row 3 on"):
        read_manifest(b'image,label,note\na.png,x,\nb.png,x,"large\nc.png,y,\n', "m.csv", Source(path="m.csv"))
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    for sheet in (workbook.active, workbook.create_sheet()):
        sheet.append(["image", "label"])
        sheet.append(["a.png", "x"])
    workbook.save(file)
    with pytest.raises(InputError, match="2 sheets"):
        read_manifest(file.getvalue(), "m.xlsx", Source(path="m.xlsx"))


@pytest.mark.parametrize(("low", "high"), [(0, 1.18), (-2.8, 2.9)])
def test_normalised_floats_are_not_read_as_black(low, high):
    Image.fromarray(np.linspace(low, high, 16, dtype=np.float32).reshape(4, 4)).save(file := io.BytesIO(), "TIFF")
    assert read_image(file.getvalue()).ravel().tolist() == list(range(0, 256, 17))


def test_messages_that_reach_a_log_do_not_quote_what_may_be_patients(tmp_path):
    write(tmp_path, [f"Smith {number}/visit{number}/scan.png" for number in range(6)])
    errors = check_data(str(tmp_path), [], None)[0].audit.errors
    with pytest.raises(InputError, match="no header row") as caught:
        read_manifest(b"DICOM/Smith/IM1,benign\n", "m.csv", Source(path="m.csv"))
    assert "Smith" not in str([errors, caught.value]) and "in many classes" in errors[0].cause


def test_a_model_knows_its_patients_in_any_case(tmp_path):
    first, second = (
        load_dataset(write(tmp_path / name, [f"a/{name[-2:]}/scan.png"])).samples for name in ("aP1", "bp1")
    )
    assert Seen(salt="").including(first).among(second) == {0}


def test_a_name_that_is_not_utf8_does_not_break_the_report():
    assert b"M?ller" in render("base.html", {}, True, summary={"name": os.fsdecode(b"M\xfcller")}).encode()


def test_a_folder_that_cannot_be_read_is_not_skipped(tmp_path, monkeypatch):
    def scan(path, real=os.scandir):
        if path.endswith("Smith"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    source = write(tmp_path, ["a/Smith/scan.png", "a/Jones/scan.png"])
    monkeypatch.setattr(os, "scandir", scan)
    with pytest.raises(InputError, match=r"a folder in it cannot be read \(Permission denied\)$"):
        load_dataset(source)
