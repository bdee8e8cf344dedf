"""The review page in headless Chromium."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from gbray.data.phantoms import phantom
from gbray.data.pixels.images import encode_png, read_mask, region_boxes

expect.set_options(timeout=60_000)


@pytest.fixture
def page(service):
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        quiet = ["--disable-quic", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        addresses, errors = [], []
        page.on("request", lambda request: addresses.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(service.url)
        page.fill("#key", service.key)
        page.keyboard.press("Enter")
        expect(page.locator("#model option")).to_have_count(5)
        yield page
        assert errors == []
        assert all(address.removeprefix("blob:").startswith(service.url) for address in addresses)


def upload(page, content):
    page.set_input_files("#file", {"name": "scan.png", "mimeType": "image/png", "buffer": content})


def test_a_reader_draws_a_region_sees_the_map_and_records_a_reading(page, scan, service):
    expect(page.locator(".disclaimer")).to_contain_text("Not a medical device")
    page.select_option("#model", "mil")
    upload(page, scan[0])
    expect(page.locator("#status")).to_contain_text("needs the region")
    canvas, ((x0, y0, x1, y1),) = page.locator("#canvas").bounding_box(), region_boxes(read_mask(scan[1]))
    zoom = canvas["width"] / 160
    page.mouse.move(canvas["x"] + x0 * zoom, canvas["y"] + y0 * zoom)
    page.mouse.down()
    page.mouse.move(canvas["x"] + x1 * zoom, canvas["y"] + y1 * zoom, steps=4)
    page.mouse.up()
    expect(page.locator("#faithfulness")).to_contain_text("Without the marked regions")
    expect(page.locator("#label")).to_have_text("cyst")
    with_map = page.locator("#canvas").screenshot()
    page.fill("#opacity", "0")
    assert page.locator("#canvas").screenshot() != with_map

    page.fill("#note", "<b>too small</b>")
    page.click("#disagree")
    expect(page.locator("#recorded")).to_contain_text("disagreement is recorded")
    with page.expect_download() as download:
        page.click("#export")
    assert "False,cyst,,<b>too small</b>" in download.value.path().read_text()

    (folder,) = (service.home / "feedback").glob("mil-*")
    (folder / "empty.json").touch()
    page.click("#export")
    expect(page.locator("#status")).to_contain_text("left out of the export (1): empty.json")


def test_outlines_sizes_and_found_regions_show(page, scan, tmp_path):
    page.select_option("#model", "segment")
    upload(page, scan[0])
    expect(page.locator("#detections li")).to_contain_text("px at its longest")
    page.fill("#spacing", "0.25")
    page.keyboard.press("Tab")
    expect(page.locator("#detections li")).to_contain_text("mm²")
    expect(page.locator("#faithfulness")).to_contain_text("unsure")
    page.screenshot(path=tmp_path / "segment.png")
    outlined = page.locator("#canvas").screenshot()
    page.uncheck("#outlines")
    assert page.locator("#canvas").screenshot() != outlined
    page.check("#outlines")

    page.select_option("#model", "raw")
    expect(page.locator("#faithfulness")).to_contain_text("Without the marked regions")
    expect(page.locator("#found")).to_contain_text("found the outlined region")
    page.screenshot(path=tmp_path / "raw.png")
    upload(page, encode_png(phantom("clear", np.random.default_rng(5))[0]))
    expect(page.locator("#label")).to_have_text("no region")
    expect(page.locator("#spacing")).to_have_value("")


def test_detections_methods_errors_and_the_api_page_show(page, scan):
    page.select_option("#model", "detect")
    upload(page, scan[0])
    expect(page.locator("#detections li").first).to_contain_text("cyst")
    expect(page.locator("#faithfulness")).to_contain_text("Without the marked regions")
    with page.expect_response("**/explain") as answer:
        page.select_option("#method", "gradcam")
    assert answer.value.json()["explanations"][0]["method"] == "gradcam"
    upload(page, b"no image")
    expect(page.locator("#status")).to_contain_text("export it again")
    expect(page.locator("#result")).to_be_hidden()
    page.click("text=API")
    expect(page.locator("#routes")).to_contain_text("hybrid, gradcam, lime")
