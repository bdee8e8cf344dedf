import json
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.pixels import apply_color_lut, convert_color_space

from gbray.core.errors import InputError
from gbray.data.dataset import DataError
from gbray.data.loading import load_dataset
from gbray.data.pixels.images import encode_png, read_image
from gbray.data.pixels.scans import WARNINGS, read_scan
from gbray.data.source import Source

SHIPPED = Path(pydicom.__file__).parent / "data/test_files"
RANDOM = np.random.default_rng(0)
GREY, COLOUR = RANDOM.integers(0, 256, (30, 40), np.uint8), RANDOM.integers(0, 256, (30, 40, 3), np.uint8)


def test_monochrome1_is_inverted_and_twelve_bits_are_scaled(dicom):
    assert np.array_equal(read_scan(dicom(255 - GREY, "MONOCHROME1")).frames[0], GREY)
    assert np.array_equal(read_scan(dicom(np.rint(GREY / 255 * 4095).astype(np.uint16))).frames[0], GREY)


def test_a_window_is_applied_after_the_rescale(dicom):
    stored = np.array([[0, 1000, 1050, 1100, 4000]], np.uint16)
    scan = read_scan(dicom(stored, RescaleSlope=1, RescaleIntercept=-1000, WindowCenter=50.5, WindowWidth=101))
    assert scan.frames[0].tolist() == [[0, 0, 128, 255, 255]]


def test_ybr_is_converted_once_and_compression_changes_nothing(dicom):
    shown = read_scan(dicom(convert_color_space(COLOUR, "RGB", "YBR_FULL"), "YBR_FULL")).frames[0]
    assert np.abs(shown.astype(int) - COLOUR).max() <= 2
    assert np.array_equal(read_scan(dicom(COLOUR, "RGB", syntax=uid.RLELossless)).frames[0], COLOUR)


def test_tags_tell_a_clip_from_a_colour_still_of_the_same_shape(dicom):
    block = RANDOM.integers(0, 256, (3, 3, 3), np.uint8)
    assert [frame.shape for frame in read_scan(dicom(block)).frames] == [(3, 3)] * 3
    assert [frame.shape for frame in read_scan(dicom(block, "RGB")).frames] == [(3, 3, 3)]


@pytest.mark.parametrize(
    ("name", "frames"), [("rgb_color", 1), ("jpeg2k", 1), ("palette", 1), ("ybr_color", 30)], ids=lambda one: str(one)
)
def test_the_ultrasound_files_of_pydicom_show_as_in_its_own_viewer(name, frames):
    path = SHIPPED / f"examples_{name}.dcm"
    scan, tags = read_scan(path.read_bytes()), pydicom.dcmread(path)
    expected = apply_color_lut(tags.pixel_array, tags) >> 8 if name == "palette" else tags.pixel_array
    assert len(scan.frames) == frames
    assert np.abs(scan.frames[-1].astype(int) - (expected[-1] if frames > 1 else expected)).mean() < 0.5


@pytest.mark.parametrize(("declared", "warns"), [("YES", True), ("NO", False), ("", False)])
def test_a_declared_burned_in_annotation_is_a_warning(dicom, declared, warns):
    changes = read_scan(dicom(GREY, BurnedInAnnotation=declared)).changes
    assert [change in WARNINGS and "burned into" in change for change in changes] == [True] * warns


def write_exports(folder, dicom, ids):
    for number, patient in enumerate(ids):
        (folder / "ab"[number % 2]).mkdir(exist_ok=True)
        pixels = RANDOM.integers(0, 256, (4, 30, 40) if number == 0 else (30, 40), np.uint8)
        (folder / "ab"[number % 2] / f"IM{number:04}").write_bytes(
            dicom(pixels, PatientID=patient, region=(5, 5, 24, 19))
        )
    return Source(path=str(folder))


def test_files_without_an_extension_give_patients_frames_and_the_declared_region(dicom, tmp_path):
    samples = load_dataset(write_exports(tmp_path, dicom, ["007", "7", "7"])).samples
    assert sorted((one.name, one.patient) for one in samples) == [
        *((f"a/IM0000#{frame}", "007") for frame in (1, 2, 3, 4)),
        ("a/IM0002", "7"),
        ("b/IM0001", "7"),
    ]
    assert {one.pixels().shape for one in samples} == {(15, 20)}
    assert not any(b"DICM" in bytes(one.content) for one in samples)


@pytest.mark.parametrize("ids", [["", "", ""], ["X17", "X17", "X17"], ["ANON", "Anonymous", "000"]])
def test_blank_or_constant_ids_are_no_ids(dicom, tmp_path, ids):
    with pytest.raises(DataError, match="names no patients"):
        load_dataset(write_exports(tmp_path, dicom, ids))


def test_a_mask_drawn_on_the_whole_frame_follows_the_cut(dicom, tmp_path):
    mask = np.zeros(GREY.shape, bool)
    mask[10:15, 10:20] = True
    (tmp_path / "a").mkdir()
    (tmp_path / "a/scan.dcm").write_bytes(dicom(GREY, PatientID="p", region=(5, 8, 24, 19)))
    (tmp_path / "a/scan_mask.png").write_bytes(encode_png(mask))
    (sample,) = load_dataset(Source(path=str(tmp_path))).samples
    assert sample.marks == (((5, 2, 15, 7), "a"),)


def test_a_clip_gets_its_frames_and_one_verdict_on_the_whole_frames_pixels(dicom, trained, manifest, command, tmp_path):
    clear, cyst = (read_image((manifest.parent / f"phantom-0{number}.png").read_bytes()) for number in (58, 50))
    framed = np.pad(np.array([clear, cyst, clear]), ((0, 0), (20, 9), (30, 9)), constant_values=255)
    (tmp_path / "clip").write_bytes(dicom(framed, region=(30, 20, 189, 147)))
    trained("detect").save(str(tmp_path / "model"))
    said = json.loads(command("gbray", "predict", tmp_path / "model", tmp_path / "clip").stdout)
    plain = trained("detect").predict(cyst)
    assert (said["label"], said["frame"], len(said["frames"])) == ("cyst", 1, 3)
    assert said["detections"][0]["box"] == pytest.approx(np.add(plain.detections[0].box, [30, 20] * 2), abs=0.05)


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ({"Rows": 60_000, "Columns": 60_000}, "million pixels"),
        ({"NumberOfFrames": 20_000}, "10,000 frames"),
        ({"Rows": 4000, "Columns": 4000, "NumberOfFrames": 9000}, "billion pixels"),
        ({"Rows": 31}, "not a whole DICOM"),
    ],
)
def test_sizes_are_checked_before_anything_is_decoded(dicom, tags, message):
    with pytest.raises(InputError, match=message):
        read_scan(dicom(GREY, **tags))
