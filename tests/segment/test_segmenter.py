"""Training on phantoms, and what a segmenter answers."""

import json
import math
import re
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pydicom
import pytest

import gbray
from gbray.core.errors import InputError
from gbray.data.dataset import DataError
from gbray.data.phantoms import phantom
from gbray.data.pixels.images import encode_png, read_mask
from gbray.data.source import Source
from gbray.data.splits import SplitOptions, Splitter
from gbray.evaluation.segmentation import dice
from gbray.models.tasks import TASKS
from gbray.segment.params import SegmentParams
from gbray.study.config.document import read_document
from gbray.tracking import pyfunc

SEGMENT = TASKS["segment"]
DISC_MM = 24


def unseen(label, seed=5):
    return phantom(label, np.random.default_rng(seed))


def filled(outline, shape):
    return cv2.fillPoly(np.zeros(shape, np.uint8), [np.int32(np.array(outline) - 0.5)], 1) > 0


def disc(across, down, diameter=DISC_MM, centre=(38, 30), seed=1):
    """A cyst in a field of 80 x 64 mm, with pixels of the given width and height, and its mask."""
    width, height = round(80 / across), round(64 / down)
    y, x = np.mgrid[:height, :width] + 0.5
    inside = np.hypot(x * across - centre[0], y * down - centre[1]) < diameter / 2
    echo = cv2.GaussianBlur(np.where(inside, 0.05, 1), (0, 0), 0.6 / across, sigmaY=0.6 / down)
    return (cv2.resize(unseen("clear", seed)[0], (width, height)) * echo**0.6).astype(np.uint8), inside


@pytest.fixture(scope="module")
def disc_segmenter(fit_model, tiny_segmenter, tmp_path_factory):
    """Of discs with other sizes, places and speckle. A small model of lobed masses is itself about 3% off."""
    folder, random = tmp_path_factory.mktemp("discs"), np.random.default_rng(0)
    rows = ["image,mask,patient"]
    for number in range(48):
        pixels, mask = disc(0.5, 0.5, random.uniform(16, 34), random.uniform(22, 42, 2), seed=number + 2)
        (folder / f"{number}.png").write_bytes(encode_png(pixels))
        (folder / f"{number}_mask.png").write_bytes(encode_png(mask))
        rows.append(f"{number}.png,{number}_mask.png,subject-{number // 2:03}")
    (folder / "manifest.csv").write_text("\n".join(rows))
    recipe = tiny_segmenter | {"epochs": 40, "image_size": 160, "augment": {"stretch": 0, "translate": 0.05}}
    return fit_model("segment", recipe, SEGMENT.load(Source(path=str(folder / "manifest.csv"))))


def ultrasound_region(shape, across, down):
    region = pydicom.Dataset()
    region.RegionSpatialFormat, region.PhysicalUnitsXDirection, region.PhysicalUnitsYDirection = 1, 3, 3
    region.RegionLocationMinX0, region.RegionLocationMinY0 = 30, 20
    region.RegionLocationMaxX1, region.RegionLocationMaxY1 = 29 + shape[1], 19 + shape[0]
    region.PhysicalDeltaX, region.PhysicalDeltaY = across / 10, down / 10
    return region


def test_outline_mask_and_sizes_agree_with_each_other_and_the_truth(trained):
    image, true = unseen("cyst")
    prediction = trained("segment").predict(image)
    (region,) = prediction.regions
    assert (prediction.label, region.label, region.unit) == ("foreground", "foreground", "px")
    mask = read_mask(prediction.mask_png())
    assert dice(true, mask) > 0.9
    assert np.array_equal(mask, filled(region.outline, mask.shape)) and region.area == mask.sum()
    (plain,) = json.loads(json.dumps(prediction.to_dict()))["regions"]
    assert list(plain) == ["label", "score", "outline", "area", "diameter", "unit"]
    (measured,) = trained("segment").predict(image, spacing=0.5).regions
    assert (measured.unit, measured.outline) == ("mm", region.outline)
    assert (measured.area, measured.diameter) == pytest.approx((region.area / 4, region.diameter / 2), rel=1e-3)


def test_an_image_without_a_lesion_has_no_region(trained):
    prediction = trained("segment").predict(unseen("clear")[0])
    assert (prediction.label, prediction.regions, prediction.mask.any()) == ("no region", [], False)


@pytest.mark.parametrize("by_region", [False, True])
@pytest.mark.parametrize(("across", "down"), [(0.5, 0.5), (0.2, 0.2), (0.2, 0.5), (0.4, 0.1)])
def test_a_disc_in_a_dicom_file_is_measured_within_3_percent(disc_segmenter, dicom, across, down, by_region):
    pixels, _ = disc(across, down)
    if by_region:
        tags = {"SequenceOfUltrasoundRegions": [ultrasound_region(pixels.shape, across, down)]}
        pixels = np.pad(pixels, ((20, 9), (30, 11)))
    else:
        tags = {"PixelSpacing": [down, across]}
    prediction = disc_segmenter.predict(dicom(pixels, **tags))
    (region,) = prediction.regions
    assert (region.unit, prediction.mask.shape) == ("mm", pixels.shape)
    assert region.diameter == pytest.approx(DISC_MM, rel=0.03)
    assert region.area == pytest.approx(math.pi * DISC_MM**2 / 4, rel=0.03)
    rows, columns = np.nonzero(prediction.mask)
    centre = (columns.mean() - 30 * by_region) * across, (rows.mean() - 20 * by_region) * down
    assert centre == pytest.approx((38, 30), abs=0.7)


@pytest.mark.parametrize("spacing", [0, -1, math.nan, 1e9])
def test_an_impossible_spacing_is_refused(trained, spacing):
    with pytest.raises(InputError, match="millimetres"):
        trained("segment").predict(unseen("cyst")[0], spacing=spacing)


def test_the_explanation_is_doubt_along_the_outline(trained):
    image, true = unseen("mass")
    explained = trained("segment").explain(image)
    edge = cv2.morphologyEx(true.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((11, 11))) > 0
    assert explained.heat[edge].sum() > 0.8 * explained.heat.sum() > 0
    said = explained.to_dict()
    assert said["regions"] == said["prediction"]["regions"] != []
    assert (said["explanations"][0]["method"], said["faithfulness"]) == ("uncertainty", None)


def test_a_clip_is_answered_by_the_frame_with_the_largest_region(trained, dicom):
    frames = np.array([unseen("clear")[0], unseen("cyst")[0], unseen("clear", 6)[0]])
    prediction = trained("segment").predict(dicom(frames))
    assert [len(frame.regions) for frame in prediction.frames] == [0, 1, 0]
    assert (prediction.frame, prediction.regions) == (1, prediction.frames[1].regions)


def test_a_saved_model_answers_alike(trained, tmp_path):
    trained("segment").save(str(tmp_path))
    assert gbray.load(tmp_path).predict(unseen("mass")[0]) == trained("segment").predict(unseen("mass")[0])


def test_the_pyfunc_gives_regions(trained):
    model, image = trained("segment"), encode_png(unseen("cyst")[0])
    table = pyfunc._Pyfunc(model).predict(pd.DataFrame({"image": [image], "spacing": [0.5]}))
    assert table["regions"][0] == model.predict(image, spacing=0.5).to_dict()["regions"]


def test_a_detector_that_learned_from_masks_outlines_inside_its_boxes(trained):
    image, true = unseen("cyst")
    found, *_ = trained("detect").predict(image).detections
    assert dice(true, filled(found.outline, image.shape)) > 0.75
    corners = np.array(found.outline)
    assert (corners > np.array(found.box[:2]) - 1).all() and (corners < np.array(found.box[2:]) + 1).all()


def test_a_model_without_outlines_has_no_mask_to_give(trained):
    with pytest.raises(InputError, match="draws no outlines"):
        trained("classify").predict(*unseen("cyst")).mask_png()


def load(**data):
    dataset = SEGMENT.load(Source(**data))
    return dataset, SEGMENT.scoring.find_classes(dataset, None)


def test_diagnoses_are_no_classes_and_a_manifest_needs_none(edit_manifest):
    labelled, classes = load(**edit_manifest(lambda row: row))
    bare, same = load(**edit_manifest(lambda row: {name: row[name] for name in ("image", "mask", "patient")}))
    assert classes == same and classes.names == ("foreground",)
    assert [one.key for one in labelled.samples] == [one.key for one in bare.samples]
    assert sum(one.label == "no region" for one in bare.samples) == 12
    assert {one.stratum for one in labelled.samples} == {"cyst", "mass", "clear"}


@pytest.mark.parametrize("rare", [r"subject-\d+", "subject-000"])
def test_rare_diagnoses_and_folders_of_patients_leave_the_split_whole(edit_manifest, rare):
    data = edit_manifest(lambda row: row | {"label": row["patient"]} if re.fullmatch(rare, row["patient"]) else row)
    splitter = Splitter(load(**data)[0], SplitOptions(), {})
    (split,) = splitter.draw([0])
    assert len(split.test) >= 8 and len(splitter.inner_folds(split, 5)) == 5


def test_a_classifier_asks_for_the_labels_that_a_manifest_lacks(edit_manifest):
    data = edit_manifest(lambda row: {name: row[name] for name in ("image", "mask", "patient")})
    with pytest.raises(InputError, match="no column 'label'"):
        TASKS["classify"].scoring.find_classes(TASKS["classify"].load(Source(**data)), None)


def test_classes_come_from_mask_values_or_from_polygons(tmp_path):
    image, values = unseen("cyst")[0], np.zeros((128, 160), np.uint8)
    values[10:60, 10:60], values[70:90, 70:120] = 1, 2
    (tmp_path / "a.png").write_bytes(encode_png(image))
    (tmp_path / "m.png").write_bytes(encode_png(values))
    (tmp_path / "masks.csv").write_text("image,mask,patient\na.png,m.png,1\n")
    shapes = [[10, 10, 60, 10, 60, 60, 10, 60], [70, 70, 120, 70, 120, 90, 70, 90]]
    coco = {
        "images": [{"id": 1, "file_name": "a.png", "patient": "1"}],
        "categories": [{"id": 0, "name": "left kidney"}, {"id": 1, "name": "right kidney"}],
        "annotations": [{"image_id": 1, "category_id": kind, "segmentation": [one]} for kind, one in enumerate(shapes)],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    named = {"1": "left kidney", "2": "right kidney"}
    for data in ({"path": str(tmp_path / "masks.csv"), "mask_classes": named}, {"path": str(tmp_path / "coco.json")}):
        dataset, classes = load(**data)
        assert classes.names == ("left kidney", "right kidney")
        assert np.array_equal(values == 2, dataset.samples[0].mask_of("right kidney"))
        assert SEGMENT.trainer.adapt(SegmentParams(), dataset).augment.flip == 0


def test_masks_of_different_labels_are_not_joined_in_silence(manifest, tmp_path):
    rows = ["phantom-000.png,phantom-000_mask.png,liver,1", "phantom-000.png,phantom-002_mask.png,kidney,1"]
    (tmp_path / "m.csv").write_text("\n".join(["image,mask,label,patient", *rows]))
    dataset, classes = load(path=str(tmp_path / "m.csv"), root=str(manifest.parent))
    assert classes.names == ("foreground",) and "learned as one class" in dataset.remarks[0].cause


def test_boxes_are_no_outlines(edit_manifest):
    def boxed(row):
        is_boxed = row["image"] == "phantom-000.png"
        box = dict(zip(("x0", "y0", "x1", "y1"), (5, 5, 30, 30) if is_boxed else [""] * 4, strict=True))
        return row | box | ({"mask": ""} if is_boxed else {})

    with pytest.raises(DataError, match="1 x the image has a box, but no mask"):
        load(**edit_manifest(boxed))


@pytest.mark.parametrize("box", [[100, 80, 30, 30], [20, 20, 10, 10]], ids=["beside", "within"])
def test_a_box_is_no_outline_in_an_image_that_has_one(tmp_path, box):
    (tmp_path / "a.png").write_bytes(encode_png(unseen("cyst")[0]))
    organ = {"image_id": 1, "category_id": 0, "segmentation": [[10, 10, 60, 10, 60, 60, 10, 60]]}
    coco = {
        "images": [{"id": 1, "file_name": "a.png", "patient": "1"}],
        "categories": [{"id": 0, "name": "liver"}, {"id": 1, "name": "cyst"}],
        "annotations": [organ, {"image_id": 1, "category_id": 1, "bbox": box}],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    with pytest.raises(DataError, match="has a box, but no mask"):
        load(path=str(tmp_path / "coco.json"))


def test_sizes_have_one_unit_and_a_spacing_in_centimetres_is_noticed(edit_manifest):
    def spaced(spacing, but="", **options):
        data = edit_manifest(lambda row: row | {"spacing": "" if row["image"] == but else spacing})
        dataset, _ = load(**data, **options)
        return {one.viewport.spacing for one in dataset.samples}, " ".join(one.cause for one in dataset.remarks)

    assert spaced("0,25") == ({0.25}, "") == spaced("0.025", spacing_unit="cm")
    assert "data.spacing_unit=cm" in spaced("0.025")[1]
    spacings, remarks = spaced("0.25", but="phantom-003.png")
    assert spacings == {None} and "all sizes are in pixels" in remarks


def test_the_public_sets_pixel_size_is_in_centimetres(real_data):
    study = str(Path(__file__).parents[2] / "jobs/breast-lesions-outlines.yaml")
    dataset, _ = load(**read_document(study, [f"data={real_data / 'breast-lesions-usg'}"], {})["data"])
    widths = [one.viewport.size[0] * one.viewport.spacing for one in dataset.samples]
    # Linear breast probes are about 38 to 50 mm wide.
    assert 35 < np.median(widths) < 50
