"""The API's page."""

import json
import os
import subprocess

import pytest
from playwright.sync_api import expect


@pytest.fixture
def route(visit):
    reader = visit("detect")
    reader.page.goto(f"{reader.url}/docs")
    return lambda title: reader.page.locator("section", has=reader.page.get_by_role("heading", name=title, exact=True))


def run_curl(section, service, folder):
    # Only Chromium knows the page's host name.
    line = section.locator(".curl").inner_text().replace(section.page.url.removesuffix("/docs"), service.url)
    environment = os.environ | {"GBRAY_API_KEY": service.key}
    return json.loads(subprocess.check_output(["sh", "-c", line], env=environment, cwd=folder))


def test_a_request_is_sent_from_the_page_and_its_curl_line_works(route, service, files):
    predict = route("POST /v1/models/{name}/predict")
    predict.locator("[name=name]").select_option("mil")
    expect(predict.locator(".curl")).to_contain_text("-F image=@scan.png -F mask=@mask.png")
    predict.locator("[name=image]").set_input_files(files["cyst"])
    predict.get_by_role("button", name="Send").click()
    expect(predict.locator("output")).to_contain_text("give a mask")
    predict.locator("[name=mask]").set_input_files(files["cyst mask"])
    predict.get_by_role("button", name="Send").click()
    expect(predict.locator("output")).to_contain_text('"label": "cyst"')
    assert run_curl(predict, service, files["cyst"].parent)["label"] == "cyst"


def test_a_picture_is_shown_as_one(route, files):
    explain = route("POST /v1/models/{name}/explain")
    expect(explain).to_contain_text("hybrid, gradcam, lime")
    explain.locator("[name=name]").select_option("detect")
    explain.locator("[name=Accept]").select_option("image/png")
    explain.locator("[name=image]").set_input_files(files["cyst"])
    explain.get_by_role("button", name="Send").click()
    expect(explain.locator("output img")).to_have_js_property("naturalWidth", 160)


def test_text_stays_text_in_a_curl_line(route, service, files, tmp_path):
    note, image = "@it's $(echo 5); <b>", tmp_path / "it's; a, $scan.png"
    image.write_bytes(files["cyst"].read_bytes())
    feedback = route("POST /v1/models/{name}/feedback")
    feedback.locator("[name=image]").set_input_files(image)
    feedback.locator("[name=note]").fill(note)
    assert run_curl(feedback, service, tmp_path)["note"] == note
