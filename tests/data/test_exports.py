"""Data as annotation tools export it."""

import base64

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from gbray.data.pixels.images import encode_png
from gbray.study.audit import check_data

BOX, LINE = (20, 16, 60, 48), "0 0.5 0.5 0.5 0.5"
CORNERS = [[20, 16], [60, 16], [60, 48], [20, 48]]
REGION = np.zeros((64, 80), bool)
REGION[16:24, 20:60] = REGION[16:48, 20:30] = True


def sides_and_marks(folder, name="", **options):
    return {name: (one.split, one.marks) for name, one in folder.samples(name, **options).items()}


def only(folder, name="", **options):
    (sample,) = folder.load(name, **options).samples
    return sample


def coco(name, *annotations):
    return {
        "images": [{"id": 1, "file_name": name, "width": 80, "height": 64}],
        "categories": [{"id": 1, "name": "cyst"}],
        "annotations": [{"image_id": 1, "category_id": 1} | annotation for annotation in annotations],
    }


def test_cvat_coco_subsets_keep_their_sides(folder):
    for subset in ("Train", "Validation", "Test"):
        folder.images(f"images/{subset}/0.png")
        folder.put(f"annotations/instances_{subset}.json", coco("0.png", {"bbox": [20, 16, 40, 32]}))
    assert {name: side for name, (side, _) in sides_and_marks(folder).items()} == {
        "images/Train/0.png": "train",
        "images/Validation/0.png": "val",
        "images/Test/0.png": "test",
    }


@pytest.mark.parametrize(
    ("degrees", "box"), [(90, (30, 2, 50, 62)), (180, (10, 22, 70, 42)), (70, (20.34, 0.39, 59.66, 63.61))]
)
def test_a_turned_box_gives_the_box_around_it(degrees, box, folder):
    folder.images("a.png")
    folder.put("c.json", coco("a.png", {"bbox": [10, 22, 60, 20], "attributes": {"rotation": degrees}}))
    assert only(folder).marks == ((box, "cyst"),)


@pytest.mark.parametrize("has_box", [True, False])
def test_a_run_length_mask_is_a_mask(has_box, folder):
    packed = coco_mask.encode(np.asfortranarray(REGION, np.uint8))
    annotation = {"segmentation": {"size": [64, 80], "counts": packed["counts"].decode()}}
    folder.images("a.png")
    folder.put("c.json", coco("a.png", annotation | ({"bbox": [20, 16, 40, 32]} if has_box else {})))
    sample = only(folder)
    assert sample.marks == ((BOX, "cyst"),) and np.array_equal(sample.region(REGION.shape), REGION)


def test_overlapping_coco_instances_stay_apart_with_a_warning(folder):
    polygons = [np.ravel(CORNERS).tolist(), (np.ravel(CORNERS) + 10).tolist()]
    folder.images("a.png")
    folder.put("c.json", coco("a.png", *({"segmentation": [polygon]} for polygon in polygons)))
    assert len(only(folder).marks) == 2 and "overlap" in folder.warnings()[0].cause


YOLO = {
    "CVAT's Ultralytics": (
        "images/{side}/a.png",
        "labels/{side}/a.txt",
        {
            "data.yaml": "Train: Train.txt\nTest: Test.txt\nnames: {0: cyst}\npath: .",
            "Train.txt": "data/images/Train/a.png",
            "Test.txt": "data/images/Test/a.png",
        },
    ),
    "CVAT's YOLO 1.1": (
        "obj_{side}_data/a.png",
        "obj_{side}_data/a.txt",
        {"obj.names": "cyst\n", "obj.data": "classes = 1", "Train.txt": "data/obj_Train_data/a.png"},
    ),
    "Roboflow's project": (
        "{side}/images/a.png",
        "{side}/labels/a.txt",
        {"data.yaml": "train: Cysts-1/Train/images\ntest: /content/Cysts-1/Test/images\nnames: [cyst]"},
    ),
    "a list of classes": ("{side}/images/a.png", "{side}/labels/a.txt", {"classes.txt": "cyst\r\n"}),
}


@pytest.mark.parametrize("layout", YOLO)
def test_yolo_exports(layout, folder):
    image, labels, files = YOLO[layout]
    for name, text in files.items():
        folder.put(name, text)
    for side in ("Train", "Test"):
        folder.images(image.format(side=side))
        folder.put(labels.format(side=side), LINE)
    expected = {image.format(side=side): (side.lower(), ((BOX, "cyst"),)) for side in ("Train", "Test")}
    assert sides_and_marks(folder) == expected and folder.load().names_regions


def yolo(folder, line, more=""):
    folder.images("train/images/a.png")
    folder.put("train/labels/a.txt", line)
    folder.put("data.yaml", f"train: ../train/images\nnames: [cyst]\n{more}")


def test_a_test_folder_that_the_export_lacks_is_drawn(folder):
    yolo(folder, LINE, "test: ../test/images")
    assert "drawn from 'train'" in folder.warnings()[0].cause


@pytest.mark.parametrize(
    ("points", "shape"),
    [("0.4 0.5 0.6 0.5", "kpt_shape: [2, 2]"), ("0.4 0.5 2 0 0 0", "kpt_shape: [2, 3]"), ("0.4 0.5 2", "")],
)
def test_keypoints_leave_the_box_as_it_is(points, shape, folder):
    yolo(folder, f"{LINE} {points}", shape)
    sample = only(folder)
    assert (sample.marks, sample.masks) == (((BOX, "cyst"),), {})


@pytest.mark.parametrize(
    ("line", "cause"),
    [("0 0.5 0.5 0.2 0.2 0.45 0.5 0.55 0.5", "kpt_shape: [2, 2]"), (f"{LINE} 0.93", "a sixth number")],
)
def test_yolo_lines_that_could_be_misread_are_named(line, cause, folder):
    yolo(folder, line)
    assert cause in folder.errors()[0].cause


@pytest.mark.parametrize("straddles", [False, True])
def test_roboflows_versions_of_one_picture_stay_on_one_side(straddles, folder):
    for source in range(12):
        for version in range(3):
            side = "valid" if source > 9 or (straddles and version == 2) else "train"
            name = f"scan{source}_png.rf.{source * 3 + version:032x}"
            folder.images(f"{side}/images/{name}.jpg")
            folder.put(f"{side}/labels/{name}.txt", LINE)
    path = str(folder.put("data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [cyst]"))
    checked, _ = check_data(path, ["data.patient=none"], None)
    if straddles:
        assert "data.columns.split=none" in checked.audit.errors[0].cause
        checked, _ = check_data(path, ["data.patient=none", "data.columns.split=none"], None)
    sides = [checked.dataset.take(getattr(checked.split, side)) for side in ("train", "val", "test")]
    sources = [{one.name.split("/")[-1].split(".")[0] for one in side} for side in sides]
    assert not checked.audit.errors and all(sources) and sum(map(len, sources)) == 12


def labelme(folder, name, *shapes):
    folder.images(f"{name}.png")
    shapes = [{"label": "cyst", "shape_type": kind, "points": points, **more} for kind, points, more in shapes]
    folder.put(f"{name}.json", {"shapes": shapes, "imagePath": "..\\x.png", "imageWidth": 80, "imageHeight": 64})


def test_labelme_shapes(folder):
    patch = base64.b64encode(encode_png(REGION[16:48, 20:60])).decode()
    far = [[2, 2], [10, 2], [10, 10]]
    labelme(folder, "polygon", ("polygon", CORNERS, {}))
    labelme(folder, "rectangle", ("rectangle", [[60, 48], [20, 16]], {}), ("point", [[1, 1]], {}))
    labelme(folder, "circle", ("circle", [[40, 10], [40, 30]], {}))
    labelme(folder, "mask", ("mask", [[20, 16], [59, 47]], {"mask": patch}))
    labelme(folder, "pieces", ("polygon", CORNERS, {}), ("polygon", (np.array(CORNERS) + 10).tolist(), {}))
    labelme(folder, "group", ("polygon", CORNERS, {"group_id": 0}), ("polygon", far, {"group_id": 0}))
    labelme(folder, "empty")
    samples = folder.samples()
    assert {name[:-4]: [mark.box for mark in one.marks] for name, one in samples.items()} == {
        **{name: [BOX] for name in ("polygon", "rectangle", "mask")},
        "circle": [(20, 0, 60, 30)],
        "pieces": [(20, 16, 70, 58)],
        "group": [(2, 2, 60, 48)],
        "empty": [],
    }
    assert np.array_equal(samples["mask.png"].region(REGION.shape), REGION)
    assert samples["circle.png"].masks and [one.name for one in folder.warnings()] == ["rectangle.png"]
    folder.images("forgotten.png")
    assert "no labelme file" in folder.errors()[0].cause


def test_class_folders_outrank_labelme_until_told_otherwise(folder):
    for kind in ("benign", "malignant"):
        labelme(folder, f"{kind}/a", ("polygon", CORNERS, {}))
    assert {one.marks for one in folder.load().samples} == {((BOX, "benign"),), ((BOX, "malignant"),)}
    assert "data.classes_from=annotations" in folder.warnings()[0].cause
    assert {one.marks for one in folder.load(classes_from="annotations").samples} == {((BOX, "cyst"),)}


def test_masks_outrank_the_labelme_files_that_they_were_made_from(folder):
    labelme(folder, "a", ("polygon", CORNERS, {}))
    folder.put("a_mask.png", REGION)
    assert np.array_equal(only(folder).region(REGION.shape), REGION)


def voc(box=BOX, more=""):
    corners = "".join(
        f"<{name}>{value}</{name}>" for name, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    )
    size = "<size><width>80</width><height>64</height></size>"
    return f"<annotation>{size}<object><name>cyst</name><bndbox>{corners}</bndbox>{more}</object></annotation>"


def test_voc_with_its_lists_of_sides(folder):
    turn = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
    for name, text in {"a": voc(), "b": voc((20, 16, 81, 65)), "c": voc(more=turn)}.items():
        folder.images(f"VOC/JPEGImages/{name}.jpg")
        folder.put(f"VOC/Annotations/{name}.xml", text)
    for name, text in {"trainval": "a\nb", "val": "b", "test": "c", "cyst_test": "a -1"}.items():
        folder.put(f"VOC/ImageSets/Main/{name}.txt", text)
    assert [(side, marks[0].box) for _, (side, marks) in sorted(sides_and_marks(folder).items())] == [
        ("train", BOX),
        ("val", (20, 16, 80, 64)),
        ("test", (24, 12, 56, 52)),
    ]


@pytest.mark.parametrize("has_xml", [True, False])
def test_voc_masks_are_named_by_their_map(has_xml, folder):
    folder.images("JPEGImages/a.jpg")
    folder.put("labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\nmass:250,50,83::\n")
    for kind in ("Class", "Object"):
        folder.put(f"Segmentation{kind}/a.png", (REGION[..., None] * [250, 50, 83]).astype(np.uint8))
    if has_xml:
        folder.put("Annotations/a.xml", voc())
    sample = only(folder)
    assert sample.marks == ((BOX, "mass"),) and np.array_equal(sample.region(REGION.shape), REGION)


def test_xml_entities_are_refused(folder):
    folder.images("a.png")
    folder.put("a.xml", '<!DOCTYPE a [<!ENTITY b "cyst">]>' + voc().replace("cyst", "&b;"))
    assert "entities" in folder.errors()[0].cause


def result(kind, value):
    return {"type": kind, "value": value | {kind: ["cyst"]}, "original_width": 80, "original_height": 64}


def task(url, *results):
    return {"data": {"image": url, "patient": "p"}, "annotations": [{"result": list(results)}]}


def test_label_studio_tasks(folder):
    rectangle = {"x": 25, "y": 25, "width": 50, "height": 50}
    turned = {"x": 75, "y": 25, "width": 40, "height": 62.5, "rotation": 90}
    polygon = {"points": [[25, 25], [75, 25], [75, 75]]}
    ellipse = {"x": 50, "y": 50, "radiusX": 25, "radiusY": 25}
    tasks = [
        task("/data/upload/3/0a1b2c3d-a.png", result("rectanglelabels", rectangle)),
        task("/data/local-files/?d=scans%2Fb%20b.png", result("rectanglelabels", turned)),
        task("https://example.org/scans/c.png", result("polygonlabels", polygon)),
        task("/data/upload/3/0a1b2c3d-d.png", result("ellipselabels", ellipse)),
    ]
    folder.images("scans/a.png", "scans/b b.png", "scans/c.png", "scans/0a1b2c3d-d.png")
    folder.put("project.json", tasks)
    dataset = folder.load(patient=None)
    assert [(one.marks, one.patient) for one in dataset.samples] == [(((BOX, "cyst"),), "p")] * 4
    assert dataset.names_regions
    tasks[0]["annotations"] *= 2
    tasks[1]["annotations"] = []
    folder.put("project.json", tasks)
    assert [error.cause[:20] for error in folder.errors()] == ["the task has several", "the task has no anno"]


def test_a_label_studio_choice_is_the_images_class(folder):
    folder.images("a.png")
    folder.put("project.json", [task("a.png", {"type": "choices", "value": {"choices": ["benign"]}})])
    assert only(folder, "project.json").label == "benign"
