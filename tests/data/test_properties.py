"""Seeded properties of the manifest reader and of box geometry. Those of splits are in test_splits.py."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gbray.core.errors import InputError
from gbray.data.formats.manifest import read_manifest
from gbray.data.marks import Marking
from gbray.data.pixels.images import region_boxes
from gbray.data.pixels.viewport import Viewport
from gbray.data.source import Entry, Source
from gbray.detect.views import Frame, zoom
from gbray.training.placement import Placement

seeded = settings(max_examples=100, deadline=None, derandomize=True)
text = st.text("aZé猫07 ,;|\"'=()[]\n", min_size=1, max_size=8).map(str.strip).filter(bool)


@st.composite
def boxed_images(draw):
    width, height = draw(st.integers(8, 400)), draw(st.integers(8, 400))
    (x0, x1), (y0, y1) = (
        sorted(draw(st.sets(st.integers(0, side), min_size=2, max_size=2))) for side in (width, height)
    )
    pixels = np.zeros((height, width), np.uint8)
    pixels[y0:y1, x0:x1] = 255
    return pixels, (x0, y0, x1, y1)


@seeded
@given(
    rows=st.lists(st.fixed_dictionaries({"image": text, "label": text, "patient": text}), min_size=1, max_size=5),
    order=st.permutations(["image", "label", "patient"]),
    delimiter=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n"]),
    start=st.sampled_from(["", "\ufeff", "Our cases\n\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_text_survives_any_way_of_saving_a_manifest(rows, order, delimiter, ending, start, quoting):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=delimiter, lineterminator=ending, quoting=quoting)
    writer.writerows([[name.title() for name in order], *([row[name] for name in order] for row in rows)])
    entries, problems = read_manifest((start + file.getvalue()).encode(), "m.csv", Source(path="m.csv"))
    assert ([{name: getattr(entry, name) for name in order} for entry in entries], problems) == (rows, [])


@seeded
@given(st.binary(max_size=200) | st.text('a1.,;"\n\r\0', max_size=60).map(lambda rest: f"image,label\n{rest}".encode()))
def test_no_content_crashes_the_manifest_reader(content):
    for name in ("m.csv", "m.xlsx"):
        try:
            entries, _ = read_manifest(content, name, Source(path=name))
        except InputError:
            continue
        assert all(entry.image and entry.label for entry in entries)


@seeded
@given(boxed_images())
def test_a_mask_a_box_in_pixels_and_a_box_in_shares_agree(boxed):
    pixels, box = boxed
    marking = Marking(Viewport.whole(pixels.shape), {}, read=None)
    marking.add(Entry("", "a", box=box))
    marking.add(Entry("", "a", box=tuple(np.round(np.divide(box, pixels.shape[::-1] * 2), 6)), in_shares=True))
    assert [mark.box for mark in marking.marks] == region_boxes(pixels > 0) == [box]


@seeded
@given(boxed_images(), st.sampled_from([64, 224]), st.sampled_from(["letterbox", "native"]))
def test_a_box_stays_on_its_pixels_through_the_letterbox_and_back(boxed, side, mode):
    pixels, box = boxed
    placement = Placement.of(pixels, side, mode)
    placed = placement.to_input(np.array([box], float))
    assert placement.to_source(placed)[0] == pytest.approx(box, abs=1e-6)
    for drawn in region_boxes(placement.draw(pixels) > 127):
        assert drawn == pytest.approx(placed[0], abs=1)


@seeded
@given(boxed_images(), st.floats(1, 6))
def test_a_zoom_keeps_the_whole_lesion_under_its_box(boxed, factor):
    pixels, box = boxed
    crop = zoom(Frame(pixels, np.array([[*box, 0]], float)), np.array(box, float), factor)
    assert region_boxes(crop.pixels > 0) == [tuple(crop.boxes[0, :4])]
    assert crop.pixels.sum() == pixels.sum()
