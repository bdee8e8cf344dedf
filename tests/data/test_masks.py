"""Masks as people and their tools save them."""

import gzip
import io

import cv2
import nibabel
import nrrd
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import binary_fill_holes

from gbray.core.errors import InputError
from gbray.data.pixels.images import encode_png, read_mask

REGION = np.zeros((64, 80), bool)
REGION[8:24, 16:40] = REGION[8:40, 16:24] = True
ORGAN, TOOL = (8, 8, 40, 32), (48, 32, 72, 56)
ITK = np.diag([-1.0, -1, 1, 1])


def with_masks(folder, *masks, suffix="png"):
    folder.images("scan.png")
    for number, mask in enumerate(masks):
        folder.put(f"{number}.{suffix}", mask)
    folder.put("m.csv", "image,mask,label\n" + "".join(f"scan.png,{n}.{suffix},high\n" for n in range(len(masks))))


def boxes(folder, **options):
    return [mark.box for mark in folder.samples(**options)["scan.png"].marks]


def through_jpeg(mask, quality):
    Image.fromarray(mask).save(file := io.BytesIO(), "JPEG", quality=quality, subsampling=0)
    return np.array(Image.open(file))


def ellipse(thickness):
    return cv2.ellipse(np.zeros(REGION.shape, np.uint8), (40, 32), (34, 26), 10, 0, 360, 255, thickness)


def nifti(values, affine=ITK):
    return nibabel.Nifti1Image(values, affine).to_bytes()


def as_nrrd(values, **header):
    nrrd.write(file := io.BytesIO(), values, header)
    return file.getvalue()


@pytest.mark.parametrize(("organ", "tool", "quality"), [(5, 6, None), (5, 255, None), (120, 255, 90)])
def test_several_values_are_asked_about_and_both_answers_work(organ, tool, quality, folder):
    mask = folder.mask(ORGAN, organ) + folder.mask(TOOL, tool)
    with_masks(folder, through_jpeg(mask, quality) if quality else mask)
    (error,) = folder.errors()
    assert f"several values: {organ}, {tool}." in error.cause
    assert folder.samples(mask_values=organ)["scan.png"].marks == ((ORGAN, "high"),)
    named = folder.samples(mask_classes={organ: "none", tool: "tool"})["scan.png"]
    assert (named.marks, named.label) == (((TOOL, "tool"),), "high")
    with pytest.raises(InputError, match="several values"):
        read_mask((folder.path / "0.png").read_bytes())


def test_a_value_that_no_mask_holds_is_refused(folder):
    with_masks(folder, folder.mask(ORGAN, 5))
    assert "No mask holds" in folder.errors(mask_values=[50])[0].cause


def test_each_label_may_have_its_own_value(folder):
    folder.images("a.png", "b.png")
    folder.put("a_mask.png", folder.mask(ORGAN, 1))
    folder.put("b_mask.png", folder.mask(TOOL, 2))
    folder.put("m.csv", "image,mask,label\na.png,a_mask.png,cyst\nb.png,b_mask.png,mass\n")
    assert {one.marks for one in folder.samples().values()} == {((ORGAN, "cyst"),), ((TOOL, "mass"),)}


@pytest.mark.parametrize("quality", [50, 75, 95, 98, 100])
def test_a_jpeg_mask_saved_again_as_png_keeps_its_region(quality):
    assert np.array_equal(read_mask(encode_png(through_jpeg(ellipse(-1), quality))), ellipse(-1) > 0)


def test_a_smoothed_edge_is_no_second_value():
    halved = cv2.resize(ellipse(-1), (40, 32), interpolation=cv2.INTER_AREA)
    assert np.array_equal(read_mask(encode_png(halved)), halved > 127)


@pytest.mark.parametrize("thickness", [1, 2])
def test_an_outline_stands_for_its_inside(thickness, folder):
    with_masks(folder, ellipse(thickness))
    region = folder.samples()["scan.png"].region(REGION.shape)
    assert np.array_equal(region, binary_fill_holes(ellipse(thickness)))
    assert np.array_equal(read_mask(encode_png(ellipse(thickness))), region)
    assert "closed line" in folder.warnings()[0].cause
    assert np.array_equal(folder.samples(mask_outlines="keep")["scan.png"].region(REGION.shape), ellipse(thickness) > 0)


def test_a_thick_ring_is_a_region_and_an_open_line_is_named(folder):
    assert np.array_equal(read_mask(encode_png(ellipse(8))), ellipse(8) > 0)
    with_masks(folder, ellipse(1) * (np.arange(80) < 60).astype(np.uint8))
    assert "encloses nothing" in folder.warnings()[0].cause


def test_overlapping_pieces_are_one_lesion_and_touching_ones_two(folder):
    with_masks(folder, *map(folder.mask, [(8, 8, 30, 30), (40, 20, 50, 40), (25, 15, 42, 25)]))
    assert boxes(folder) == [(8, 8, 50, 40)]
    with_masks(folder, folder.mask((8, 8, 30, 30)), folder.mask((30, 8, 50, 30)))
    assert boxes(folder) == [(8, 8, 30, 30), (30, 8, 50, 30)]


def test_a_region_of_one_pixel_is_named_with_its_row(folder):
    with_masks(folder, folder.mask((7, 6, 8, 7)))
    assert [(one.row, "under 3 pixels" in one.cause) for one in folder.warnings()] == [(2, True)]


ACROSS_FIRST = REGION.T[..., None].astype(np.uint8)
LABEL_MAPS = {
    "nii": nifti(ACROSS_FIRST),
    "nii.gz": gzip.compress(nifti(ACROSS_FIRST.astype(np.float32))),
    "script.nii": nifti(ACROSS_FIRST[..., 0].astype(np.int16) * 300, np.eye(4)),
    "seg.nrrd": as_nrrd(ACROSS_FIRST, space="left-posterior-superior", **{"space directions": np.eye(3)}),
    "nrrd": b"NRRD0004\ntype: uchar\ndimension: 2\nsizes: 80 64\nencoding: raw\n\n" + REGION.tobytes(),
}


@pytest.mark.parametrize("suffix", LABEL_MAPS)
def test_one_slice_of_a_label_map_lies_as_the_picture_does(suffix, folder):
    assert np.array_equal(read_mask(LABEL_MAPS[suffix]), REGION)
    folder.images("scan.png")
    folder.put(f"scan.{suffix.removeprefix('script.')}", LABEL_MAPS[suffix])
    assert np.array_equal(folder.samples()["scan.png"].region(REGION.shape), REGION)


@pytest.mark.parametrize("tags", [{}, {"BitsStored": 12, "HighBit": 11}, {"WindowCenter": 128, "WindowWidth": 10}])
def test_a_dicom_mask_keeps_its_stored_values(tags, dicom):
    assert np.array_equal(read_mask(dicom(REGION.astype(np.uint16), **tags)), REGION)


NRRD_START = b"NRRD0004\ntype: uchar\ndimension: 2\n"
REFUSED = {
    "several slices": nifti(np.zeros((8, 6, 2), np.uint8)),
    "turns or mirrors": nifti(ACROSS_FIRST, np.diag([-1.0, 1, 1, 1])),
    "rows cannot be told from columns": nifti(np.eye(8, dtype=np.uint8), np.eye(4)),
    "not a whole NIfTI": nifti(ACROSS_FIRST)[:-100],
    "only a header": NRRD_START + b"sizes: 2 2\nencoding: raw\ndata file: other.raw\n\n",
    "million pixels": NRRD_START + b"sizes: 90000 90000\nencoding: raw\n\n",
    "more than its header says": NRRD_START + b"sizes: 2 2\nencoding: gzip\n\n" + gzip.compress(bytes(2**24)),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_label_map_that_cannot_be_laid_on_a_picture_is_refused(cause):
    with pytest.raises(InputError, match=cause):
        read_mask(REFUSED[cause])


def test_a_label_map_saved_rows_first_is_named(folder):
    with_masks(folder, nifti(REGION.astype(np.uint8), np.eye(4)), suffix="nii")
    assert "rows and columns are swapped" in folder.errors()[0].cause
