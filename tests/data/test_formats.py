"""The same phantoms in every format give the same pictures, boxes and classes."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data import files
from gbray.data.dataset import DataError
from gbray.data.limits import MAX_FILE_BYTES
from gbray.data.loading import load_dataset
from gbray.data.pixels.images import encode_png
from gbray.data.source import Source
from gbray.models.tasks import TASKS

NAMES = ["cyst", "mass"]


@pytest.fixture(scope="module")
def some(phantoms):
    return sorted(phantoms.samples, key=lambda one: one.name)[:10]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def side_of(number):
    return "train" if number < 6 else "val"


def yolo(folder, samples):
    for number, one in enumerate(samples):
        put(folder / "images" / side_of(number) / one.name, bytes(one.content))
        lines = [
            f"{NAMES.index(label)} {(x0 + x1) / 320} {(y0 + y1) / 256} {(x1 - x0) / 160} {(y1 - y0) / 128}"
            for (x0, y0, x1, y1), label in one.marks
        ]
        put(folder / "labels" / side_of(number) / one.name.replace(".png", ".txt"), "\r\n".join(lines))
    hook = f"open('{folder}/downloaded', 'w')"
    put(folder / "data.yaml", f"path: C:\\gone\ntrain: images/train\nval: images/val\nnames: {NAMES}\ndownload: {hook}")


def coco(folder, samples):
    document = {"categories": [{"id": 7 + kind, "name": name} for kind, name in enumerate(NAMES)]}
    document["images"] = [{"id": id(one), "file_name": one.name, "width": 160, "height": 128} for one in samples]
    document["annotations"] = [
        {"image_id": id(one), "category_id": 7 + NAMES.index(label), "bbox": [x0, y0, x1 - x0, y1 - y0]}
        for one in samples
        for (x0, y0, x1, y1), label in one.marks
    ]
    put(folder / "annotations/instances.json", "\ufeff" + json.dumps(document))
    for one in samples:
        put(folder / "images" / one.name, bytes(one.content))


def parallel(paints):
    def write(folder, samples):
        for one in samples:
            put(folder / "images" / one.name, bytes(one.content))
            region = one.region((128, 160)) if one.marks else np.zeros((128, 160), bool)
            mask = np.multiply.outer(region, paints.get(one.label, 0)).astype(np.uint8)
            put(folder / "masks" / one.name, encode_png(mask))

    return write


def sided_classes(folder, samples):
    for number, one in enumerate(samples):
        stem = folder / side_of(number) / one.label / one.name.removesuffix(".png")
        stem.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(one.pixels().astype(np.uint16) * 257).save(f"{stem}.TIF")
        if one.marks:
            Image.fromarray(one.region((128, 160))).save(f"{stem}_mask.bmp")


FORMATS = {
    "yolo": (yolo, {}),
    "coco": (coco, {}),
    "mask values": (parallel({"cyst": 1, "mass": 2}), {"mask_classes": {"1": "cyst", "2": "mass"}}),
    "mask colours": (
        parallel({"cyst": [255, 0, 0], "mass": [0, 128, 0]}),
        {"mask_classes": {"#ff0000": "cyst", "0,128,0": "mass"}},
    ),
    "classes under sides": (sided_classes, {}),
}


def contents(samples):
    return sorted((one.pixels().tobytes(), one.marks) for one in samples)


@pytest.mark.parametrize("place", ["disk", "s3"])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_ends_in_the_same_data(name, place, some, tmp_path, request):
    (write, options), path = FORMATS[name], str(tmp_path)
    write(tmp_path, some)
    if place == "s3":
        path = f"{request.getfixturevalue('s3')}/formats/{name}"
        for file in storage.list_files(str(tmp_path)):
            storage.write(f"{path}/{file}", (tmp_path / file).read_bytes())
    samples = load_dataset(Source(path=path, patient=r"phantom-(\d+)", **options)).samples
    assert contents(samples) == contents(some)
    assert {one.patient for one in samples} == {f"{number:03}" for number in range(10)}
    if name in ("yolo", "classes under sides"):
        assert all(one.split == side_of(int(one.patient)) for one in samples)
    assert not (tmp_path / "downloaded").exists()


def test_a_missing_annotation_is_told_from_an_empty_one(some, tmp_path):
    yolo(tmp_path, some)
    (tmp_path / "labels/train/phantom-000.txt").unlink()
    with pytest.raises(DataError, match="1 x the image has no label file"):
        load_dataset(Source(path=str(tmp_path), patient="none"))
    samples = load_dataset(Source(path=str(tmp_path), patient="none", unannotated="negative")).samples
    assert sum(not one.marks for one in samples) == 3


def test_masks_with_several_values_ask_for_their_classes(some, tmp_path):
    parallel({"cyst": 1, "mass": 2})(tmp_path, some)
    with pytest.raises(DataError, match=r"data\.mask_classes=\"\{'1': NAME, '2': NAME\}"):
        load_dataset(Source(path=str(tmp_path), patient="none"))


def test_an_annotation_drawn_on_another_size_is_never_stretched(some, tmp_path):
    coco(tmp_path, some)
    Image.fromarray(some[0].pixels()).resize((320, 256)).save(tmp_path / "images" / some[0].name)
    with pytest.raises(DataError, match="1 x the annotation was drawn on an image of another size"):
        load_dataset(Source(path=str(tmp_path), patient="none"))


def test_what_is_skipped_or_altered_gets_a_line(some, tmp_path):
    sided_classes(tmp_path, some[:2])
    shutil.copy(__file__, tmp_path / "train/cyst/notes.py")
    remarks = load_dataset(Source(path=str(tmp_path), patient="none")).remarks
    assert {(one.name.rpartition("/")[2], one.cause[:28]) for one in remarks} == {
        ("notes.py", "the file is not an image, an"),
        ("phantom-000.TIF", "the picture has more than 8 "),
        ("phantom-001.TIF", "the picture has more than 8 "),
    }


@pytest.mark.parametrize("task", ["detect", "mil"])
def test_oasbud_gives_b_mode_in_square_pixels(task, tmp_path):
    depth = np.arange(1548)[:, None] + np.zeros(510)
    records = np.zeros((1, 2), [(name, object) for name in ("id", "rf1", "rf2", "roi1", "roi2", "birads", "class")])
    roi = np.zeros(depth.shape, np.uint8)
    roi[387:774, 100:200] = 1
    for kind in (0, 1):
        # A pure tone's envelope is its amplitude: 1,000 is 60 dB, which is mid-grey.
        echoes = [
            (height * np.sin(depth * np.pi / 2)).astype(np.int16) for height in [(1000, 10_000), (200, 500)][kind]
        ]
        records[0, kind] = f"{kind}x", *echoes, roi, roi, "4a", kind
    savemat(tmp_path / "OASBUD.mat", {"data": records}, do_compression=True)
    samples = {one.name: one for one in TASKS[task].load(Source(path=str(tmp_path / "OASBUD.mat"))).samples}
    assert {(one.patient, one.label) for one in samples.values()} == {("0x", "benign"), ("1x", "malignant")}
    first, second = samples["record 1 scan 1"], samples["record 1 scan 2"]
    assert (first.pixels().shape, first.marks[0].box) == ((400, 510), (100, 100, 200, 200))
    assert [np.median(one.pixels()) for one in (first, second)] == pytest.approx([127.5, 255], abs=1)


def test_a_file_past_the_limit_is_refused_unread(tmp_path, s3):
    (tmp_path / "huge.png").touch()
    os.truncate(tmp_path / "huge.png", MAX_FILE_BYTES + 1)
    storage.write(f"{s3}/large.png", bytes(2**21))
    for uri, most in ((str(tmp_path / "huge.png"), MAX_FILE_BYTES), (f"{s3}/large.png", 2**20)):
        with pytest.raises(InputError, match="larger than"):
            files.read_limited(uri, most)
