"""Placing a region of interest with a mouse, a finger and the keyboard."""

import numpy as np
import pytest
from playwright.sync_api import expect

from gbray.data.pixels.images import encode_png, read_mask, region_boxes

from .reader import PHONE


@pytest.fixture
def corners(files):
    ((x0, y0, x1, y1),) = region_boxes(read_mask(files["cyst mask"].read_bytes()))
    return (x0, y0), (x1, y1)


def opened(visit, files, **device):
    reader = visit("mil", **device)
    reader.open(files["cyst"])
    reader.sees("#status", "needs the region")
    return reader


def saved_region(reader):
    reader.page.click("#agree")
    reader.sees("#recorded", "is recorded")
    ((mark,),) = [reading["marks"] for reading in reader.stored("mil")]
    return mark


def test_a_slipped_click_changes_nothing_and_a_new_region_can_be_undone(visit, files, corners):
    reader = opened(visit, files)
    reader.drag(*corners)
    reader.sees("#faithfulness", "With the marked areas hidden")
    reader.page.fill("#note", "keep this")
    first = reader.picture()
    x, y = reader.on_screen(20, 20)
    reader.page.mouse.move(x, y)
    reader.page.mouse.down()
    reader.page.mouse.move(x + 6, y + 6)
    reader.page.mouse.up()
    assert (reader.picture(), reader.uploads("predict")) == (first, 1)

    with reader.page.expect_response("**/predict"):
        reader.drag((5, 5), (60, 40))
    reader.press("u")
    assert reader.picture() == first
    expect(reader.page.locator("#note")).to_have_value("keep this")
    assert saved_region(reader)["box"] == pytest.approx(np.ravel(corners), abs=1)

    reader.page.reload()
    reader.open(files["cyst"])
    reader.sees("#label", "cyst")
    reader.sees("#recorded", "is recorded")
    reader.drag((5, 5), (60, 40))
    reader.sees("#recorded", "is of another region")


def test_a_tiny_region_and_the_photograph_are_refused_and_the_last_region_stays(visit, files, corners):
    reader = opened(visit, files)
    reader.drag(*corners)
    reader.sees("#label", "cyst")
    reader.drag((10, 10), (22, 22))
    reader.sees("#notice", "That region is not used. The region is too small to grade")
    reader.open(files["cyst"], field="#mask")
    reader.sees("#notice", f"{files['cyst'].name} is not used. The mask looks like a scan")
    assert saved_region(reader)["box"] == pytest.approx(np.ravel(corners), abs=1)


def test_the_api_refuses_them_too(service, scan):
    tiny = encode_png(np.pad(np.ones((15, 15), bool), ((50, 63), (50, 95))))
    for action in ("predict", "explain"):
        for mask, cause in [(tiny, "too small"), (scan[0], "like a photograph")]:
            answer = service.post("mil", action, scan[0], mask)
            assert (answer.status_code, cause in answer.json()["detail"]) == (422, True)


def test_the_keyboard_places_a_rectangle(visit, files):
    reader = opened(visit, files)
    reader.page.locator("#draw").focus()
    reader.press("Enter")
    reader.sees("#drawing-help", "the arrows move")
    reader.press(*["ArrowLeft"] * 5, *["Shift+ArrowDown"] * 10, "Enter")
    reader.sees("#verdict", "%")
    assert saved_region(reader)["box"] == pytest.approx([48, 44.8, 96, 99.2])


def test_the_keyboard_places_an_outline(visit, files):
    reader = opened(visit, files)
    reader.page.locator("#canvas").focus()
    reader.press("r", "ArrowUp", "Escape", "r", "Space", *["ArrowRight"] * 20, "Space", *["ArrowUp"] * 20, "Space")
    reader.press("Enter")
    reader.sees("#verdict", "%")
    assert saved_region(reader)["outline"] == [[80, 64], [112, 64], [112, 32]]


def test_on_a_phone_a_swipe_scrolls_a_finger_draws_when_asked_and_the_verdict_stays_in_view(visit, files, corners):
    reader = opened(visit, files, **PHONE)
    reader.page.tap("#draw")
    reader.swipe(*corners)
    reader.sees("#faithfulness", "With the marked areas hidden")
    reader.page.evaluate("scrollTo(0, 0)")
    for part in ("#label", "#canvas"):
        expect(reader.page.locator(part)).to_be_in_viewport(ratio=0.99)
    drawn = reader.picture()

    reader.swipe((60, 120), (100, 10))
    reader.wait_until(lambda: reader.page.evaluate("scrollY") > 0)
    assert (reader.picture(), reader.uploads("predict")) == (drawn, 1)
    reader.page.locator("#export").scroll_into_view_if_needed()
    expect(reader.page.locator("#label")).to_be_in_viewport(ratio=0.99)
    assert reader.page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
