"""What the review page says of a model and its answers."""

import re

import pytest
from playwright.sync_api import expect


def test_a_model_says_what_it_is_for(visit, service):
    reader = visit("detect")
    reader.sees(".disclaimer", "Not a medical device")
    reader.sees("#about", "Nobody has recorded which organ")
    reader.sees("#about", "calls it 'cyst' or 'mass'. It learned from 48 images.")
    service.client.update_registered_model("detect", "<b>Phantoms</b> in B-mode")
    try:
        reader.wait_until(lambda: "Phantoms" in service.session.get(f"{service.url}/v1/models").text)
        reader.page.reload()
        reader.sees("#about", "<b>Phantoms</b> in B-mode")
    finally:
        service.client.update_registered_model("detect", " ")


def test_a_champion_that_failed_to_load_is_named(visit, service):
    service.client.create_registered_model("broken", tags={"task": "detect"})
    try:
        run = service.client.get_model_version("detect", "1").run_id
        service.client.create_model_version("broken", f"runs:/{run}/absent", run)
        service.client.set_registered_model_alias("broken", "champion", "1")
        reader = visit("detect")
        reader.wait_until(lambda: service.session.get(f"{service.url}/v1/models").json()["problems"])
        reader.page.reload()
        reader.sees("#problems", "'broken' is not available, as its champion failed to load. Version 1 cannot be")
    finally:
        service.client.delete_registered_model("broken")
    reader.wait_until(lambda: not service.session.get(f"{service.url}/v1/models").json()["problems"])


def test_a_detection_has_its_box_and_map_and_the_methods_are_explained(visit, files):
    reader = visit("detect")
    reader.open(files["cyst"])
    reader.sees("#label", "cyst")
    reader.sees("#faithfulness", "With the marked areas hidden")
    reader.sees("#basis", "need not add up to 100%")
    expect(reader.page.locator("progress")).to_have_count(0)
    with_map = reader.picture()
    reader.page.fill("#opacity", "0")
    assert reader.picture() != with_map
    with reader.page.expect_response("**/explain") as answer:
        reader.page.select_option("#method", "gradcam")
    assert answer.value.json()["explanations"][0]["method"] == "gradcam"
    reader.sees("#method-help", "where the model responds most")


def test_a_result_without_a_finding_has_no_map_unless_it_is_asked_for(visit, files):
    reader = visit("detect")
    reader.open(files["clear"])
    reader.sees("#verdict", "no lesion found")
    reader.sees("#faithfulness", "there is no map")
    reader.sees("#basis", "does not rule one out")
    assert reader.uploads("explain") == 0
    plain = reader.picture()
    reader.page.keyboard.down("h")
    assert reader.picture() == plain
    reader.page.keyboard.up("h")

    reader.page.fill("#opacity", "0")
    reader.page.select_option("#target", "mass")
    reader.sees("#faithfulness .warning", "the place that came closest")
    assert reader.picture() != plain


def test_bars_add_up_and_an_answer_that_is_not_the_longest_is_explained(visit, service, files):
    reader = visit("classify")
    listed = service.session.get(f"{service.url}/v1/models").json()
    listed["models"][0]["threshold"] = 0.2
    reader.page.route("**/v1/models", lambda route: route.fulfill(json=listed))
    reader.page.reload()
    answer = service.post("classify", "predict", files["cyst"].read_bytes(), files["cyst mask"].read_bytes()).json()
    answer |= {"label": "mass", "probabilities": {"cyst": 0.625, "mass": 0.375}}
    reader.page.route("**/predict", lambda route: route.fulfill(json=answer))
    reader.open(files["cyst"], files["cyst mask"])
    reader.sees("#basis", "answers 'mass' from a score of 20% upwards, which is why its answer is not the longest bar")
    assert sum(map(int, re.findall(r"(\d+)%", reader.page.inner_text("#probabilities")))) == 100


@pytest.mark.parametrize(("matters", "colour"), [(True, "sound"), (False, "warning")])
def test_only_a_map_that_matters_is_green(visit, service, files, matters, colour):
    reader = visit("detect")
    answer = service.post("detect", "explain", files["cyst"].read_bytes(), method="gradcam").json()
    answer["explanations"][0]["faithfulness"] |= {"better_than_random": True, "matters": matters}
    reader.page.route("**/explain", lambda route: route.fulfill(json=answer))
    reader.open(files["cyst"])
    reader.sees(f"#faithfulness > .{colour}:first-child", "With the marked areas hidden")
    assert ("Check that they are the finding" in reader.page.inner_text("#faithfulness > :first-child")) == matters


def test_outlines_sizes_and_found_regions_show(visit, files):
    reader = visit("segment")
    reader.open(files["cyst"], files["clear"])
    reader.sees("#detections", "px at its longest")
    reader.page.fill("#spacing", "0.25")
    reader.press("Tab")
    reader.sees("#detections", "mm²")
    reader.sees("#faithfulness", "unsure")
    outlined = reader.picture()
    reader.page.uncheck("#outlines")
    assert reader.picture() != outlined

    reader.page.select_option("#model", "raw")
    reader.sees("#faithfulness", "With the marked areas hidden")
    reader.sees("#basis", "found the outlined region")
    reader.page.click("#next")
    reader.sees("#label", "no region")
    expect(reader.page.locator("#spacing")).to_have_value("")


def test_failed_requests_are_named_and_can_be_tried_again(visit, files):
    reader = visit("detect")
    reader.fail("predict")
    reader.fail("explain", "out of memory")
    reader.open(files["cyst"])
    reader.sees("#status", "The service cannot be reached")
    reader.page.click("#retry")
    reader.sees("#faithfulness", "There is no map. Out of memory.")
    reader.sees("#label", "cyst")
    reader.page.click("#explain")
    reader.sees("#faithfulness", "With the marked areas hidden")
    reader.open(("text.png", b"no image"))
    reader.sees("#status", "export it again")
    expect(reader.page.locator("#verdict")).to_be_hidden()


def test_an_answer_of_another_version_is_not_shown_under_this_one(visit, service, files):
    reader, answer = visit("detect"), service.post("detect", "predict", files["cyst"].read_bytes()).json()
    reader.page.route("**/predict", lambda route: route.fulfill(json=answer | {"version": 2}), times=1)
    with reader.page.expect_response("**/v1/models"):
        reader.open(files["cyst"])
    reader.sees("#status", "being replaced by another version")
    expect(reader.page.locator("#verdict")).to_be_hidden()


def test_a_full_queue_is_waited_for(visit, files):
    reader = visit("detect")
    reader.page.route("**/predict", lambda route: route.fulfill(status=503, headers={"Retry-After": "1"}), times=1)
    reader.open(files["cyst"])
    reader.sees("#label", "cyst")
    assert reader.uploads("predict") == 2
