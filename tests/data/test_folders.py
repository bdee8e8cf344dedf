"""Folders as public data sets lay them out."""

import numpy as np
import pytest

from gbray.core.errors import InputError
from gbray.data.audit.copies import link_patients


def box(number):
    return (10 + number, 8, 40 + number, 30)


# The image's and the mask's path, and the label and side that the image gets.
PARALLEL = {
    "sides in the names": ("{side}val-image/{n}.jpg", "{side}val-mask/{n}.jpg", "lesion", "train"),
    "img and gt": ("img/{n}.bmp", "gt/{n}.bmp", "lesion", ""),
    "any two names": ("Aufnahmen/{n}.png", "Befunde/{n}.jpg", "lesion", ""),
    "one word in common": ("thyroid_us/{n}.png", "thyroid_truth/{n}.png", "lesion", ""),
    "a name and its masks": ("thyroid/{n}.png", "thyroid_masks/{n}.png", "lesion", ""),
    "nnU-Net without its JSON": ("imagesTr/us_{n}_0000.png", "labelsTr/us_{n}.png", "lesion", "train"),
    "prefixes": ("Images/bus_{n}-l.png", "Masks/mask_{n}-l.png", "lesion", ""),
    "an ending of its own": ("photos/{n}.png", "1st_manual/{n}_manual1.png", "lesion", ""),
    "a challenge": ("C18_Training_Input/c{n}.jpg", "C18_Training_Truth/c{n}_segmentation.png", "lesion", "train"),
    "classes below": ("original/{kind}/{n}.png", "GT/{kind}/{n}.png", "{kind}", ""),
    "classes above": ("{kind}/scan/{n}.png", "{kind}/roi/{n}.png", "{kind}", ""),
    "classes in the names": ("{kind}/{n}.png", "{kind}_truth/{n}.png", "{kind}", ""),
    "masks of all classes together": ("{kind}/{kind}{n}.png", "truth/{kind}{n}.png", "{kind}", ""),
    "in a wrapper": ("TN/{side}/img/{n}.png", "TN/{side}/label/{n}.png", "lesion", "train"),
    "annotations beside": ("{n}_HC.png", "{n}_HC_Annotation.png", "lesion", ""),
    "both with an ending": ("case{n}_img.png", "case{n}_mask.png", "lesion", ""),
}


@pytest.mark.parametrize("layout", PARALLEL)
def test_masks_find_their_images(layout, folder):
    image, mask, label, side = PARALLEL[layout]
    expected = {}
    for number in range(6):
        kind = ("benign", "malignant")[number % 2]
        parts = {"n": number // 2 if "{kind}" in image else number, "kind": kind, "side": "train"}
        folder.images(image.format(**parts))
        folder.put(mask.format(**parts), folder.mask(box(number)), **{"quality": 90} if "jpg" in mask else {})
        expected[image.format(**parts)] = (((box(number), label.format(**parts)),), side)
    assert {name: (one.marks, one.split) for name, one in folder.samples().items()} == expected


def test_two_sides_may_number_their_images_alike(folder):
    for number, side in enumerate(("trainval", "test")):
        folder.images(f"{side}-image/0.png")
        folder.put(f"{side}-mask/0.png", folder.mask(box(number), 1))
    assert {one.split: one.marks[0].box for one in folder.samples().values()} == {"train": box(0), "test": box(1)}


def test_a_mask_never_goes_to_its_namesake_in_another_class(folder):
    folder.images("images/benign/1.png", "images/malignant/1.png", "images/malignant/2.png")
    for name in ("benign/1", "benign/2", "malignant/1"):
        folder.put(f"masks/{name}.png", folder.mask(box(0)))
    assert [(one.name, one.cause[:21]) for one in folder.errors()] == [("masks/benign/2.png", "the mask has no image")]


def test_two_readers_masks_are_not_merged(folder):
    for number in range(3):
        folder.images(f"us/{number}.png")
        folder.put(f"anna/{number}.png", folder.mask(box(0)))
        folder.put(f"ben/{number}.png", folder.mask(box(9)))
    assert all("data.mask_folder" in error.cause for error in folder.errors())
    assert {one.marks for one in folder.samples(mask_folder="ben").values()} == {((box(9), "lesion"),)}


def test_masks_that_match_no_image_are_not_trained_on(folder):
    folder.images("a/1.png", "a/2.png", "b/3.png")
    folder.put("drawn/first.png", folder.mask(box(0)))
    folder.put("drawn/second.jpg", folder.mask(box(1)), quality=75)
    assert {one.name for one in folder.errors() if "looks like a mask" in one.cause} == {
        "drawn/first.png",
        "drawn/second.jpg",
    }


@pytest.mark.parametrize("colours", [[1, 2], [(68, 1, 84), (253, 231, 37)]])
def test_masks_without_a_black_background_are_no_class_either(colours, folder):
    for number in range(3):
        folder.images(f"us/{number}.png")
        folder.put(f"drawn/{number}.png", np.array(colours, np.uint8)[folder.mask(box(number), 1)])
    assert all("no black background" in error.cause for error in folder.errors())


def test_an_overlay_is_not_read_as_a_mask(folder):
    folder.images("0.png", "0_Annotation.png")
    assert "looks like a scan or an overlay" in folder.errors()[0].cause


@pytest.mark.parametrize("wrapper", ["BUSI/", "archive/Dataset_with_GT/", "x/train/", "training_set/"])
def test_a_folder_around_the_classes_is_no_class(wrapper, folder):
    folder.images(*(f"{wrapper}{kind}/{number}.png" for kind in ("benign", "malignant") for number in range(3)))
    folder.put("README", "About the data")
    assert sorted(one.label for one in folder.samples().values()) == ["benign"] * 3 + ["malignant"] * 3


def test_one_class_around_its_patients_stays_a_class(folder):
    folder.images(*(f"benign/p{patient}/{number}.png" for patient in range(2) for number in range(10)))
    assert {(one.label, one.patient) for one in folder.samples(patient=None).values()} == {
        ("benign", "p0"),
        ("benign", "p1"),
    }


def test_a_manifest_is_found_inside_a_wrapper(folder):
    folder.images("set/a.png")
    folder.put("set/cases.csv", "image,label\na.png,cyst\n")
    assert folder.samples()["a.png"].label == "cyst"


def test_a_table_of_notes_inside_a_wrapper_is_skipped(folder):
    folder.images("images/a/1.png", "images/b/1.png")
    folder.put("images/notes.csv", "scanner,year\nx,2020\n")
    assert sorted(one.label for one in folder.load().samples) == ["a", "b"]


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_scanners_folders_are_not_taken_for_shared_patients(has_ids, folder, dicom):
    for kind in "ab":
        for number in range(4):
            patient = f"{kind}{number // 2}" if has_ids else ""
            folder.put(f"{kind}/DICOM/PAT{number // 2}/IM{number}", dicom(folder.noise(), PatientID=patient))
    dataset = folder.load(patient=None)
    assert (dataset.remarks, np.bincount(link_patients(dataset.samples)).tolist()) == ((), [2, 2, 2, 2])


def test_the_advice_on_renumbered_patients_works_below_a_wrapper(folder):
    folder.images(*(f"data/{kind}/scans/{number}/x.png" for kind in "ab" for number in range(3)))
    (warning,) = folder.warnings(patient=None)
    assert len({one.patient for one in folder.load(patient=warning.cause.split("'")[-2]).samples}) == 6


@pytest.mark.parametrize("key", ["labels", "numbers"])
def test_nnunet_names_its_classes(key, folder):
    labels = {"background": 0, "gland": 1, "nodule": 2}
    folder.put("D1/dataset.json", {"labels": labels if key == "labels" else {n: name for name, n in labels.items()}})
    folder.images("D1/imagesTr/us_1_0000.png", "D1/imagesTs/us_2_0000.png")
    folder.put("D1/labelsTr/us_1.png", folder.mask(box(0), 1) + folder.mask((50, 40, 70, 60), 2))
    dataset = folder.load()
    (sample,) = dataset.samples
    assert (sample.marks, sample.split) == (((box(0), "gland"), ((50, 40, 70, 60), "nodule")), "")
    assert dataset.names_regions and [one.name for one in dataset.remarks] == ["imagesTs/us_2_0000.png"]
    folder.put("D1/labelsTs/us_2.png", folder.mask(box(1), 2))
    assert sorted(one.split for one in folder.load("D1/dataset.json").samples) == ["test", "train"]


UNSUPPORTED = {
    "CVAT's own XML": {"annotations.xml": "<annotations><version>1.1</version></annotations>", "images/a.png": None},
    "VGG Image Annotator": {"via.json": {"a.png1": {"regions": [{"shape_attributes": {}}]}}, "a.png": None},
    "JSON-MIN": {"project.json": [{"image": "a.png", "annotator": 1, "annotation_id": 1}], "a.png": None},
    "Add a classes.txt": {"images/a.png": None, "labels/a.txt": "0 0.5 0.5 0.2 0.2"},
    "Save it as xlsx": {"cases.xls": b"\xd0\xcf", "images/a.png": None},
    "archive; unpack it": {"scans.zip": b"PK\x03\x04"},
    "of volumes": {"dataset.json": {}, "imagesTr/a_0000.nii.gz": b"\x1f\x8b"},
    "several channels": {"dataset.json": {}, "imagesTr/a_0000.png": None, "imagesTr/a_0001.png": None},
    "NIfTI, which is read only as a mask": {"cyst/a.nii.gz": b"\x1f\x8b"},
    "a WebP picture": {"cyst/a.png": b"RIFF\0\0\0\0WEBPVP8 "},
    "git lfs pull": {"cyst/a.png": "version https://git-lfs.github.com/spec/v1"},
}


@pytest.mark.parametrize("named", UNSUPPORTED)
def test_what_is_not_read_is_refused_by_its_name(named, folder):
    for name, content in UNSUPPORTED[named].items():
        folder.put(name, folder.noise() if content is None else content)
    with pytest.raises(InputError, match=named):
        folder.load()
