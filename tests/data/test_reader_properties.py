"""Seeded properties of the readers of masks and annotation files."""

import io
import json
import math
from contextlib import suppress
from itertools import groupby

import nibabel
import nrrd
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

from gbray.core.errors import InputError
from gbray.data.formats.annotations.labelme import parse_labelme
from gbray.data.formats.annotations.shapes import with_box
from gbray.data.formats.annotations.voc import parse_voc
from gbray.data.formats.annotations.yolo_lines import Lines
from gbray.data.pixels.label_maps import read_label_map
from gbray.data.pixels.outlines import fill_outlines
from gbray.data.pixels.run_lengths import BrushRuns, CocoRuns
from gbray.data.source import Entry

seeded = settings(
    max_examples=100, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
regions = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=24))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("a1/.", max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["x", "size", "counts"]), inner),
    max_leaves=6,
)
IMAGE = Entry("a.png", "")


def runs(values):
    return [(value, len(list(run))) for value, run in groupby(values.tolist())]


def brush(region):
    bits = f"{4 * region.size:032b}{7:05b}" + "".join(f"{width - 1:04b}" for width in (3, 4, 8, 16))
    for value, length in runs(np.repeat(region.ravel(), 4) * 255):
        bits += f"000{length - 1:03b}" + f"{value:08b}" * length if length <= 8 else f"111{length - 1:016b}{value:08b}"
    return np.packbits([int(bit) for bit in bits]).tobytes()


def label_maps(region):
    stored = region.T[..., None].astype(np.uint8)
    nrrd.write(file := io.BytesIO(), stored)
    return file.getvalue(), nibabel.Nifti1Image(stored, np.diag([-1.0, -1, 1, 1])).to_bytes()


def places(document, path=()):
    items = (
        document.items() if isinstance(document, dict) else enumerate(document) if isinstance(document, list) else ()
    )
    return [path, *(place for key, value in items for place in places(value, (*path, key)))]


def changed(document, path, value):
    if not path:
        return value
    copy = document.copy()
    copy[path[0]] = changed(document[path[0]], path[1:], value)
    return copy


@seeded
@given(regions)
def test_every_packing_gives_the_region_back(region):
    counts = [0] * int(region[0, 0]) + [length for _, length in runs(region.ravel("F"))]
    text = coco_mask.encode(np.asfortranarray(region, np.uint8))["counts"].decode()
    for packed in (CocoRuns(region.shape, tuple(counts)), CocoRuns(region.shape, text), BrushRuns(brush(region))):
        assert np.array_equal(packed.region(region.shape), region)
    for content in label_maps(region):
        assert np.array_equal(read_label_map(content), region)


@seeded
@given(regions, st.data())
def test_a_damaged_mask_is_refused_or_has_its_images_size(region, data):
    def damaged(content):
        at = data.draw(st.integers(0, len(content)))
        return content[:at] + data.draw(st.binary(max_size=2)) + content[at + data.draw(st.integers(0, 2)) :]

    text = damaged(coco_mask.encode(np.asfortranarray(region, np.uint8))["counts"]).decode("latin-1")
    for packed in (CocoRuns(region.shape, text), BrushRuns(damaged(brush(region)))):
        with suppress(InputError):
            assert packed.region(region.shape).shape == region.shape
    for content in label_maps(region):
        with suppress(InputError):
            read_label_map(damaged(content))


@seeded
@given(regions)
def test_filling_outlines_only_adds_and_is_done_in_one_step(region):
    filled = fill_outlines(region)
    assert filled[region].all() and np.array_equal(fill_outlines(filled), filled)


@seeded
@given(st.floats(1, 50), st.floats(1, 50), st.floats(-360, 360))
def test_a_turned_box_keeps_its_centre_and_spans_its_sides_shadows(width, height, degrees):
    x0, y0, x1, y1 = with_box(IMAGE, "a", (100, 100, 100 + width, 100 + height), degrees).box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    assert (x0 + x1, y0 + y1) == pytest.approx((200 + width, 200 + height))
    assert (x1 - x0, y1 - y0) == pytest.approx((width * cos + height * sin, width * sin + height * cos))


@seeded
@given(st.sets(st.integers(0, 80), min_size=2, max_size=2), st.sets(st.integers(0, 64), min_size=2, max_size=2))
def test_the_tools_agree_on_a_box(across, down):
    (x0, x1), (y0, y1) = sorted(across), sorted(down)
    shape = {"label": "a", "shape_type": "rectangle", "points": [[x1, y0], [x0, y1]]}
    corners = f"<xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax>"
    line = f"0 {(x0 + x1) / 160} {(y0 + y1) / 128} {(x1 - x0) / 80} {(y1 - y0) / 64} 0.5 0.5 2"
    (drawn,) = parse_labelme(json.dumps({"shapes": [shape]}), IMAGE)
    (boxed,) = parse_voc(f"<annotation><object><name>a</name><bndbox>{corners}</bndbox></object></annotation>", IMAGE)
    _, posed = Lines({"0": "a"}).parse(line, IMAGE)
    assert drawn.box == boxed.box == (x0, y0, x1, y1) == pytest.approx(np.multiply(posed.box, [80, 64] * 2))


@seeded
@given(st.lists(st.sampled_from(["0", "2", "0.5", "-1", "nan", "1e999", "x", "\n"]), max_size=12).map(" ".join))
def test_no_text_crashes_the_yolo_or_voc_reader(text):
    corners = "".join(
        f"<{name}>{cell}</{name}>" for name, cell in zip(("xmin", "ymin", "xmax", "ymax"), text.split(), strict=False)
    )
    with suppress(InputError):
        Lines({"0": "a"}).parse(text, IMAGE)
    with suppress(InputError):
        parse_voc(f"<annotation><object><name>a</name><bndbox>{corners}</bndbox></object></annotation>", IMAGE)


POINTS = [[10, 10], [40, 10], [40, 40]]
RESULTS = [
    {"type": kind, "id": kind, "value": value | {kind: ["a"]}, "original_width": 80, "original_height": 64}
    for kind, value in {
        "polygonlabels": {"points": POINTS},
        "rectanglelabels": {"x": 50, "y": 10, "width": 20, "height": 20, "rotation": 5},
        "choices": {},
    }.items()
]
DOCUMENTS = {
    "labelme": {
        "shapes": [{"label": "a", "points": POINTS, "shape_type": "polygon", "group_id": 1}],
        **{"imagePath": "a.png", "imageWidth": 80, "imageHeight": 64, "flags": {}},
    },
    "Label Studio": [{"data": {"image": "a.png"}, "annotations": [{"result": RESULTS}]}],
    "COCO": {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "a"}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "bbox": [1, 2, 30, 40], "attributes": {"rotation": 5}},
            {"image_id": 1, "category_id": 1, "segmentation": {"size": [64, 80], "counts": [100, 20, 5000]}},
        ],
    },
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("tool", DOCUMENTS)
@seeded
@given(data=st.data())
def test_a_wrong_value_anywhere_in_an_export_is_refused_or_gives_boxes_in_the_image(tool, folder, data):
    document = DOCUMENTS[tool]
    folder.images("a.png")
    folder.put("a.json", json.dumps(changed(document, data.draw(st.sampled_from(places(document))), data.draw(values))))
    with suppress(InputError):
        for sample in folder.load().samples:
            assert all(0 <= x0 <= x1 <= 80 and 0 <= y0 <= y1 <= 64 for (x0, y0, x1, y1), _ in sample.marks)
