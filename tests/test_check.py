import json
import shutil
from collections import Counter
from itertools import combinations

import cv2
import numpy as np
import pytest
from PIL import Image

from gbray.data.phantoms import phantom
from gbray.data.pixels.images import encode_png, read_image
from gbray.data.tables import to_csv
from gbray.study.audit import check_data


def checked(data, *overrides):
    return check_data(str(data), overrides, None)[0]


def messages(result, severity):
    return [finding.message for finding in result.audit.findings if finding.severity == severity]


def test_clean_data_gets_counts_and_a_contact_sheet(command, manifest, tmp_path):
    done = command("gbray", "check", manifest, "--json", "--out", tmp_path)
    found = json.loads(done.stdout)
    assert (done.returncode, found["ok"], found["findings"], found["copies"]) == (0, True, [], [])
    assert found["classes"]["cyst"] == {"images": 24, "patients": 12, "boxes": 24}
    assert read_image((tmp_path / "contact-sheet.png").read_bytes()).ndim == 3


def test_every_error_comes_in_one_pass_with_its_file_and_exit_2(command, edit_manifest, tmp_path):
    Image.new("L", (10, 10)).save(tmp_path / "small.png")
    (tmp_path / "=broken\x1b.png").write_bytes(b"\x89PNG")
    faults = [
        {"image": "=gone.png"},
        {"image": str(tmp_path / "=broken\x1b.png")},
        {"mask": str(tmp_path / "small.png")},
    ]
    faults += [{"label": "rare", "patient": "solo"}, {"split": "test"}, {"split": "train"}]
    data = edit_manifest(lambda row: row | {"split": ""} | (faults.pop(0) if faults else {}))
    done = command("gbray", "check", data["path"], f"data.root={data['root']}", "--out", tmp_path / "out")
    assert (done.returncode, "Traceback" in done.stderr, "\x1b" in done.stdout) == (2, False, False)
    for part in ("is missing", "=gone.png  (row 2)", "export it again", "differ in size", "several sides", "-005.png"):
        assert part in done.stdout
    assert "error,'=gone.png,2," in (tmp_path / "out/audit.csv").read_text()


def test_a_class_too_small_for_the_split_is_an_error(edit_manifest):
    data = edit_manifest(lambda row: row | ({"label": "rare"} if row["patient"] == "subject-000" else {}))
    (error,) = messages(checked(data["path"], f"data.root={data['root']}"), "error")
    assert "of the class 'rare', which has 1 in all" in error


def with_calipers(pixels):
    marked = pixels.copy()
    for point in ((50, 60), (100, 70)):
        cv2.drawMarker(marked, point, 255, markerSize=7)
    return marked


def test_copies_stay_on_one_side_and_those_with_two_labels_are_left_out(manifest, read_csv, tmp_path):
    rows = read_csv(manifest)
    for row in rows:
        (tmp_path / row["label"]).mkdir(exist_ok=True)
        shutil.copy(manifest.parent / row["image"], tmp_path / row["label"])
    pictures = [Image.open(manifest.parent / row["image"]) for row in rows[:4]]
    pictures[0].save(tmp_path / "cyst/jpeg.jpg", quality=60)
    pictures[1].resize((400, 320)).save(tmp_path / "cyst/resized.png")
    Image.fromarray(with_calipers(np.asarray(pictures[2]))).save(tmp_path / "mass/calipers.png")
    pictures[3].save(tmp_path / "cyst/relabelled.bmp")
    result = checked(tmp_path, "data.patient=none")
    assert sorted(result.to_dict()["copies"]) == [
        ["cyst/jpeg.jpg", "cyst/phantom-000.png"],
        ["cyst/phantom-001.png", "cyst/resized.png"],
        ["mass/calipers.png", "mass/phantom-002.png"],
    ]
    (conflict,) = (finding for finding in result.audit.findings if "another label" in finding.message)
    assert conflict.names == ("cyst/relabelled.bmp", "mass/phantom-003.png")
    assert len(result.dataset.samples) == 62
    assert_no_copy_straddles(result)


def assert_no_copy_straddles(result):
    sides = {
        one.name: side for side in ("train", "val", "test") for one in result.dataset.take(getattr(result.split, side))
    }
    assert all(len({sides[name] for name in group}) == 1 for group in result.to_dict()["copies"])
    return sides


SHORTCUTS = {
    "image size": lambda pixels: pixels[:, :128],
    "the border": lambda pixels: np.pad(pixels[:, 20:], ((0, 0), (20, 0))),
    "burned-in calipers and text": with_calipers,
    "the site": lambda pixels: pixels,
}


@pytest.mark.parametrize("shortcut", SHORTCUTS)
def test_a_planted_shortcut_is_named_and_no_other(shortcut, tmp_path):
    random, rows = np.random.default_rng(0), []
    for number in range(60):
        pixels, is_ill = phantom("clear", random)[0], number % 2
        (tmp_path / f"{number}.png").write_bytes(encode_png(SHORTCUTS[shortcut](pixels) if is_ill else pixels))
        rows.append((f"{number}.png", is_ill, number, is_ill if shortcut == "the site" else number % 3))
    (tmp_path / "m.csv").write_bytes(to_csv(["image", "label", "patient", "site"], rows))
    (warning,) = messages(checked(tmp_path), "warning")
    assert warning.startswith(f"Shortcut: {shortcut} alone")


def test_busis_copies_are_found_and_its_picture_with_two_labels_is_named(real_data):
    result = checked(real_data / "busi", "data.patient=none")
    (conflict,) = (finding for finding in result.audit.findings if "another label" in finding.message)
    assert {"benign/benign (433).png", "malignant/malignant (145).png"} <= set(conflict.names)
    sides, samples = assert_no_copy_straddles(result), result.dataset.samples
    # By another measure than gbray's own.
    alike = np.corrcoef([cv2.resize(one.thumbnail, (32, 32), interpolation=cv2.INTER_AREA).ravel() for one in samples])
    pairs = [(samples[a], samples[b]) for a, b in combinations(range(len(samples)), 2) if alike[a, b] > 0.99]
    assert len(pairs) > 100 and all(sides[one.name] == sides[other.name] for one, other in pairs)


def test_different_pictures_are_not_taken_for_copies(real_data, pytestconfig):
    study = pytestconfig.rootpath / "jobs/breast-lesions-usg.yaml"
    assert checked(study, f"data={real_data}/breast-lesions-usg").to_dict()["copies"] == []
    sizes = Counter(map(len, checked(real_data / "gallbladder-ultrasound").to_dict()["copies"]))
    assert max(sizes) <= 4 and 7 <= sizes.total() < 100
