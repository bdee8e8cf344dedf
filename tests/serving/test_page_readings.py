"""Giving, changing and saving readings on the review page."""

import hashlib

import pytest
from playwright.sync_api import expect


@pytest.fixture
def reader(visit, files):
    reader = visit("detect")
    reader.open(files["cyst"], files["mass"])
    reader.sees("#label", "cyst")
    reader.sees("#marks", "Box 1")
    return reader


def test_a_double_click_stores_one_reading_which_can_be_changed(reader, files):
    reader.page.dblclick("#agree")
    reader.sees("#recorded", "Your agreement with 'cyst' is recorded")
    (first,) = reader.stored("detect")
    assert (first["agree"], first["image_sha256"]) == (True, hashlib.sha256(files["cyst"].read_bytes()).hexdigest())
    reader.page.select_option("#reading", "mass")
    reader.page.fill("#note", "<b>lobed</b>")
    reader.sees("#recorded", "Not saved yet")
    reader.page.click("#disagree")
    reader.sees("#recorded", "Your disagreement")
    (changed,) = reader.stored("detect")
    assert (changed["agree"], changed["label"], changed["note"]) == (False, "mass", "<b>lobed</b>")
    assert {mark["label"] for mark in changed["marks"]} == {"mass"}


def test_agreement_with_another_label_is_not_sent(reader):
    reader.page.select_option("#reading", "mass")
    reader.page.click("#agree")
    reader.sees("#recorded", "Your label is 'mass', and the model's is 'cyst'")
    assert reader.uploads("feedback") == 0


def test_a_failed_save_stays_in_view_with_its_note_until_it_is_saved(reader, files):
    reader.page.fill("#note", "keep this")
    reader.fail("feedback", "the disk is full")
    reader.page.click("#agree")
    reader.page.click("#next")
    reader.sees("#unsaved", f"{files['cyst'].name}, for 'detect', is not saved. The disk is full.")
    reader.sees("#faithfulness", "With the marked areas hidden")
    expect(reader.page.locator("#note")).to_have_value("")
    expect(reader.page.locator("#cases small")).to_have_text(["not saved", ""])

    reader.page.reload()
    reader.open(files["cyst"])
    expect(reader.page.locator("#note")).to_have_value("keep this")
    reader.page.click("#unsaved >> text=Try again")
    reader.sees("#recorded", "is recorded")
    expect(reader.page.locator("#unsaved")).to_be_hidden()
    assert [(one["agree"], one["note"]) for one in reader.stored("detect")] == [(True, "keep this")]


def test_a_slow_save_is_recorded_under_its_own_model_alone(reader):
    release = reader.hold("feedback")
    reader.page.click("#agree")
    reader.sees("#recorded", "Saving")
    reader.page.select_option("#model", "segment")
    reader.sees("#label", "region")
    with reader.page.expect_response("**/detect/feedback"):
        release()
    reader.page.select_option("#model", "detect")
    reader.sees("#recorded", "is recorded")
    reader.page.select_option("#model", "segment")
    expect(reader.page.locator("#recorded")).to_be_empty()
    assert (len(reader.stored("detect")), reader.stored("segment")) == (1, [])


def test_what_is_typed_during_a_slow_save_is_kept(reader):
    release = reader.hold("feedback")
    reader.page.click("#agree")
    reader.page.fill("#note", "and a note")
    release()
    reader.sees("#recorded", "Not saved yet")
    expect(reader.page.locator("#note")).to_have_value("and a note")


def test_boxes_are_redrawn_added_removed_and_taken_back(reader):
    rows = reader.page.locator("#marks li")
    found = rows.count()
    reader.page.get_by_label("Redraw Box 1").click()
    expect(reader.page.locator("#canvas")).to_be_focused()
    reader.drag((10, 10), (50, 40))
    reader.drag((100, 70), (150, 120))
    reader.page.get_by_label(f"Class of Box {found + 1}").select_option("mass")
    reader.page.get_by_label("Remove Box 1").click()
    expect(rows).to_have_count(found)
    reader.page.click("#undo")
    reader.page.click("#agree")
    reader.sees("#recorded", "You have corrected the model's marks")
    reader.page.click("#disagree")
    reader.sees("#recorded", "Your disagreement")
    (reading,) = reader.stored("detect")
    first, *_, last = reading["marks"]
    assert (reading["label"], first["label"], last["label"]) == ("cyst", "cyst", "mass")
    assert first["box"] + last["box"] == pytest.approx([10, 10, 50, 40, 100, 70, 150, 120], abs=1)

    reader.page.click("#restore")
    reader.page.click("#agree")
    reader.sees("#recorded", "Your agreement")
    assert reader.stored("detect")[0]["marks"] is None


def test_an_outline_is_corrected_by_tracing_and_not_by_a_rectangle(visit, files):
    reader = visit("segment")
    reader.open(files["cyst"])
    reader.page.get_by_label("Remove Outline 1").click()
    expect(reader.page.locator("#reading")).to_have_value("no region")
    reader.page.select_option("#reading", "foreground")
    reader.page.click("#disagree")
    reader.sees("#recorded", "Nothing is marked as 'foreground'")
    reader.drag((20, 20), (80, 80))
    reader.sees("#notice", "go around the region's edge")
    reader.drag((20, 20), (80, 25), (70, 80), (15, 60), (20, 22))
    reader.page.click("#disagree")
    reader.sees("#recorded", "Your disagreement")
    (reading,) = reader.stored("segment")
    ((label, outline),) = [(mark["label"], mark["outline"]) for mark in reading["marks"]]
    assert reading["label"] == label == "foreground"
    assert (outline[0], max(outline)) == (pytest.approx([20, 20], abs=1), pytest.approx([80, 25], abs=1))
