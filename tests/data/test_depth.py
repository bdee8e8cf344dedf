"""Images of more than 8 bits: what their files declare, and the one scale of those that declare nothing."""

import io
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image, PngImagePlugin

import gbray
from gbray.core.errors import InputError
from gbray.data.dataset import DataError
from gbray.data.loading import load_dataset
from gbray.data.pixels.images import read_image
from gbray.data.pixels.scans import read_scan
from gbray.data.source import Source
from gbray.evaluation.calibration import Calibration
from gbray.models.model import Model
from gbray.study.config.spec import parse_study
from gbray.study.inputs import gather_inputs

DIM = np.random.default_rng(0).integers(0, 1000, (40, 50)).astype(np.uint16)


def saved(values, kind="PNG", significant_bits=None, **options):
    if significant_bits:
        options["pnginfo"] = PngImagePlugin.PngInfo()
        options["pnginfo"].add(b"sBIT", bytes([significant_bits]))
    buffer = io.BytesIO()
    Image.fromarray(values).save(buffer, kind, **options)
    return buffer.getvalue()


def tags(**values):
    dataset = pydicom.Dataset()
    dataset.update(values)
    return dataset


def shown(values, white=4095):
    return np.rint(values.astype(float) * 255 / white).clip(0, 255).astype(np.uint8)


def test_the_declared_depth_is_used(dicom):
    files = [
        dicom(DIM, BitsStored=12, HighBit=11),
        saved(DIM, significant_bits=12),
        saved(shown(DIM).astype(np.uint16) * 257, significant_bits=8),
        saved(DIM, "TIFF", tiffinfo={281: 4095}),
    ]
    for content in files:
        assert np.array_equal(read_scan(content).frames[0], shown(DIM))


@pytest.mark.parametrize("brightest", [2007, 2088, 65535])
def test_one_pixel_does_not_decide_the_brightness(brightest):
    values = DIM * 2
    values[0, 0] = brightest
    declared = [saved(values, significant_bits=bits) for bits in (12, 16)]
    for content in (saved(values), saved(values, "TIFF", tiffinfo={281: brightest}), *declared):
        assert np.array_equal(read_image(content), shown(values))


def test_all_frames_of_a_clip_share_one_scale(dicom):
    clip = np.array([DIM, DIM * 4, DIM // 4])
    assert np.array_equal(list(read_scan(dicom(clip)).frames), shown(clip))


def test_functional_groups_give_each_frame_its_window(dicom):
    def window(centre):
        return tags(FrameVOILUTSequence=[tags(WindowCenter=centre, WindowWidth=101)])

    shared = window(50.5)
    shared.PixelValueTransformationSequence = [tags(RescaleSlope=1, RescaleIntercept=-1000)]
    clip = np.array([[[0, 1000, 1020, 1100, 1120]]] * 2, np.uint16)
    groups = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": [tags(), window(150.5)]}
    frames = read_scan(dicom(clip, **groups)).frames
    assert [frame.tolist() for frame in frames] == [[[0, 0, 51, 255, 255]], [[0, 0, 0, 0, 51]]]


@pytest.mark.parametrize("bits", [8, 12])
def test_a_lookup_table_has_the_depth_that_it_declares(dicom, bits):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, bits])
    table.add_new("LUTData", "OW", np.rint(np.linspace(0, 2**bits - 1, 4096)).astype("<u2").tobytes())
    assert np.array_equal(read_scan(dicom(DIM, VOILUTSequence=[table])).frames[0], shown(DIM))


def write_set(folder, factors, splits=()):
    """Pictures whose values reach 1000 times their factor."""
    pictures, lines = {}, ["image,label,patient,split"]
    for number, factor in enumerate(factors):
        name = f"{number}.png"
        pictures[name] = np.random.default_rng(number).integers(0, 1000 * factor, (40, 50)).astype(np.uint16)
        (folder / name).write_bytes(saved(pictures[name]))
        lines.append(f"{name},{'ab'[number % 2]},{number},{splits[number] if splits else ''}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    return pictures


def test_a_data_set_has_one_scale_that_an_odd_file_does_not_move(tmp_path):
    pictures = write_set(tmp_path, [1, 1, 8, *[4] * 9])
    dataset = load_dataset(Source(path=str(tmp_path)))
    for sample in dataset.samples:
        assert np.array_equal(sample.pixels(), shown(pictures[sample.name]))
    assert load_dataset(Source(path=str(tmp_path), pixel_scale=[0, 4095])).key == dataset.key


def test_files_marked_for_testing_have_no_say_in_the_scale(tmp_path):
    write_set(tmp_path, [1, 1, 4, 4], ["train", "train", "test", "test"])
    assert load_dataset(Source(path=str(tmp_path))).pixel_scale == (0, 1023)


def test_mixed_depths_are_named(tmp_path):
    write_set(tmp_path, [60, *[4] * 11])
    with pytest.raises(DataError, match="do not fit the scale of 0 to 4095"):
        load_dataset(Source(path=str(tmp_path)))
    write_set(tmp_path, [4, *[60] * 11])
    (warning,) = [one for one in load_dataset(Source(path=str(tmp_path))).remarks if one.severity == "warning"]
    assert warning.name == "0.png" and "nearly black" in warning.cause


@pytest.mark.parametrize("scale", [[5, 5], "4095", [0, "inf"]])
def test_a_wrong_scale_is_refused(scale):
    with pytest.raises(InputError, match=r"such as \[0, 4095\]"):
        parse_study({"task": "classify", "data": {"path": "scans", "pixel_scale": scale}})


@pytest.fixture(scope="module")
def deep_copy(manifest, tmp_path_factory):
    """The phantoms with lesions, with four times their values."""
    folder = shutil.copytree(manifest.parent, tmp_path_factory.mktemp("deep") / "phantoms")
    for file in folder.glob("phantom-???.png"):
        file.write_bytes(saved(read_image(file.read_bytes()).astype(np.uint16) * 4))
    lines = (folder / manifest.name).read_text().splitlines()
    (folder / manifest.name).write_text("\n".join(line for line in lines if "clear" not in line))
    return folder


def test_a_model_keeps_its_scale_in_every_use(trained, deep_copy, read_csv, tmp_path):
    card = trained("mil").card
    card = type(card)(**card.model_dump() | {"pixel_scale": [0, 2040]})
    replace(trained("mil"), card=card).save(str(tmp_path / "model"))
    model = Model.load(str(tmp_path / "model"))
    image, mask = deep_copy / "phantom-050.png", deep_copy / "phantom-050_mask.png"
    values = np.asarray(Image.open(image))
    expected = model.predict(shown(values, 2040), mask).probabilities
    assert model.predict(image, mask).probabilities == model.predict(values, mask).probabilities == expected
    assert model.explain(image, mask).prediction.probabilities == expected
    gbray.evaluate(tmp_path / "model", deep_copy, out=tmp_path / "out")
    (row,) = [row for row in read_csv(tmp_path / "out/predictions.csv") if row["image"] == image.name]
    assert float(row["p_mass"]) == pytest.approx(expected["mass"], abs=1e-4)
    with pytest.raises(InputError, match="do not fit the scale"):
        model.predict(values / 1020, mask)


def test_a_study_stores_its_scale_and_fine_tuning_keeps_it(deep_copy, tmp_path):
    def model_of(data, **params):
        inputs = gather_inputs(parse_study({"task": "classify", "name": "deep", "data": data, "params": params}))
        params = inputs.params_of(next(iter(inputs.study.arms)), {}, inputs.splits[0])
        return inputs.model([(params, *inputs.initial.values())], [1], Calibration())

    assert model_of(str(deep_copy), model="paper-cnn").card.pixel_scale == (0, 1023)
    model_of({"path": str(deep_copy), "pixel_scale": [0, 2040]}, model="paper-cnn").save(str(tmp_path))
    assert model_of(str(deep_copy), init=str(tmp_path)).card.pixel_scale == (0, 2040)


def test_a_model_of_format_1_reads_deep_images_as_it_learned_them(dicom, tmp_path):
    for file in Path(__file__).parents[1].glob("format1/*.tar.xz"):
        with tarfile.open(file) as archive:
            archive.extractall(tmp_path, filter="data")
    Model.load(str(tmp_path / "mil/model")).save(str(tmp_path))
    model, values = Model.load(str(tmp_path)), DIM * 2
    assert model.card.format_version == 2
    for given in (values, saved(values, significant_bits=12), dicom(values, BitsStored=12, HighBit=11)):
        assert np.array_equal(model.read(given).frames[0], shown(values, 2047))
