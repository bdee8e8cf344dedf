"""The review page's list of files."""

import csv
import hashlib
import io
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import gbray
from gbray.review.table import read_readings


@pytest.fixture
def folder(files, tmp_path):
    (tmp_path / "scans/left").mkdir(parents=True)
    names = {"cyst": "scan2.png", "cyst mask": "scan2_mask.png", "mass": "scan10.png", "clear": "left/=1+1.png"}
    for label, name in names.items():
        shutil.copy(files[label], tmp_path / "scans" / name)
    (tmp_path / "scans/notes.txt").write_text("no image")
    return tmp_path / "scans"


def lists(reader, *names):
    expect(reader.page.locator("#cases span")).to_have_text(list(names))


def test_a_folder_is_read_with_keys_and_what_is_done_is_known_on_the_next_visit(visit, folder):
    reader = visit("detect")
    reader.page.set_input_files("#folder", folder)
    lists(reader, "=1+1.png", "scan2.png", "scan10.png")
    reader.sees("#listing", "Not listed: 2 files")
    reader.sees("#name", "scans/left/=1+1.png")
    reader.sees("#verdict", "no lesion found")
    reader.page.locator("#canvas").focus()
    reader.press("a")
    reader.sees("#progress", "1 OF 3 READ")
    reader.press("ArrowDown")
    reader.sees("#label", "cyst")
    reader.press("d")
    reader.sees("#progress", "2 OF 3 READ")
    reader.press("ArrowUp")
    reader.sees("#recorded", "Your agreement")

    reader.page.reload()
    reader.page.set_input_files("#folder", folder)
    expect(reader.page.locator("#cases small")).to_have_text(["agreed", "disagreed", ""])
    reader.page.fill("#reader", "Another reader")
    reader.press("Tab")
    reader.sees("#progress", "0 OF 3 READ")


def test_every_dropped_file_is_listed(visit, files):
    reader = visit("detect")
    dropped = [[f"{label}.png", list(files[label].read_bytes())] for label in ("mass", "cyst", "clear")]
    transfer = reader.page.evaluate_handle(
        """(dropped) => {
            const transfer = new DataTransfer();
            for (const [name, bytes] of dropped) transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        dropped,
    )
    reader.page.dispatch_event("#stage", "drop", {"dataTransfer": transfer})
    lists(reader, "clear.png", "cyst.png", "mass.png")


def test_masks_in_a_folder_of_their_own_are_their_images_regions(visit, files, tmp_path):
    for part, label in (("images", "mass"), ("masks", "mass mask")):
        (tmp_path / part).mkdir()
        shutil.copy(files[label], tmp_path / part / "a.png")
    reader = visit("classify")
    reader.page.set_input_files("#folder", tmp_path)
    lists(reader, "a.png")
    reader.sees("#label", "mass")


def test_the_next_result_is_ready_before_it_is_opened(visit, files):
    reader = visit("detect")
    answered = []
    reader.page.on("requestfinished", lambda request: answered.append(request.url))
    reader.open(files["cyst"], files["mass"])
    reader.wait_until(lambda: sum(url.endswith("/explain") for url in answered) == 2)
    uploads = reader.uploads()
    reader.page.click("#next")
    reader.sees("#name", files["mass"].name)
    reader.sees("#faithfulness", "With the marked areas hidden")
    assert reader.uploads() == uploads


def test_a_slow_answer_never_shows_beside_another_file(visit, files):
    reader = visit("detect")
    release = reader.hold("predict")
    reader.open(files["cyst"], files["clear"])
    reader.sees("#status", "Predicting")
    reader.page.click("#next")
    reader.press("a")
    expect(reader.page.locator("#verdict")).to_be_hidden()
    release()
    reader.sees("#verdict", "no lesion found")
    assert reader.uploads("feedback") == 0


def test_priority_puts_first_what_the_model_is_least_sure_of(visit, service, manifest):
    images = [manifest.parent / f"phantom-{number:03}.png" for number in range(54, 60)]
    doubt = {one.name: service.post("detect", "predict", one.read_bytes()).json()["uncertainty"] for one in images}
    ranked = sorted(doubt, key=lambda name: -doubt[name])
    assert ranked != sorted(ranked)
    reader = visit("detect")
    reader.open(*images, ("broken.png", b"no image"))
    reader.page.select_option("#order", "priority")
    lists(reader, *ranked, "broken.png")
    reader.sees("#name", ranked[0])


def test_a_folders_predictions_give_the_priority(visit, folder, trained, tmp_path):
    trained("detect").save(str(tmp_path / "model"))
    ranked = gbray.predict(tmp_path / "model", folder, out=tmp_path / "answers").priority
    shutil.copy(tmp_path / "answers/predictions.csv", folder)
    reader = visit("detect")
    reader.page.set_input_files("#folder", folder)
    reader.page.select_option("#order", "priority")
    reader.sees("#listing", "order of predictions.csv. Not listed")
    lists(reader, *(name.removeprefix("left/") for name in ranked))


def test_the_saved_csv_has_the_names_that_the_service_never_gets(visit, service, files):
    name, note = '=HYPERLINK("smith, j").png', '@two\n"lines", Größe'
    reader = visit("mil")
    reader.page.evaluate(
        """() => {
            const { fetch } = window;
            window.sentNames = [];
            window.fetch = (path, options) => {
                for (const value of options.body?.values() ?? []) sentNames.push(value.name ?? value);
                return fetch(path, options);
            };
        }"""
    )
    reader.open((name, files["cyst"].read_bytes()))
    reader.open(files["cyst mask"], field="#mask")
    reader.sees("#label", "cyst")
    reader.page.fill("#note", note)
    reader.page.click("#agree")
    reader.sees("#recorded", "is recorded")
    assert service.post("mil", "feedback", files["mass"].read_bytes(), agree="true").ok
    (folder,) = (service.home / "feedback").glob("mil-*")
    (folder / "empty.json").touch()
    saved = reader.exported()
    rows = [(row["image"], row["note"]) for row in csv.DictReader(io.StringIO(saved.read_text("utf-8-sig")))]
    assert len(read_readings([str(saved)], "mil")) == len(rows)
    assert rows[-2:] == [(f"'{name}", f"'{note}"), ("", "")]
    reader.sees("#notice", "left out of the export (1): empty.json")
    sent = reader.page.evaluate("sentNames")
    assert "image" in sent and not any("smith" in text or "phantom" in text for text in sent)


def test_the_pages_hash_is_sha256_where_the_browser_offers_none(visit):
    page = visit("detect").page
    assert page.evaluate("crypto.subtle === undefined")
    for size in (0, 55, 56, 63, 64, 2**20 - 3, 2**21 + 70):
        found = page.evaluate(
            """async (size) => {
                const { sha256 } = await import("./static/review/sha256.js");
                return sha256(new Blob([new Uint8Array(size).map((_, index) => index % 251)]));
            }""",
            size,
        )
        assert found == hashlib.sha256((np.arange(size) % 251).astype(np.uint8)).hexdigest()
