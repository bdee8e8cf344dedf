import io
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from gbray.core.errors import InputError
from gbray.core.options import Options, parse
from gbray.data.audit.shortcuts import find_shortcuts, measure_traits
from gbray.data.dataset import Dataset, Sample
from gbray.data.phantoms import phantom
from gbray.data.pixels.crop import Crop, Margins, cropped
from gbray.data.pixels.images import as_grey, read_image, read_mask
from gbray.data.pixels.scans import Scan, read_scan
from gbray.data.pixels.viewport import Viewport

WIDTH, HEIGHT = 240, 180


class Block(Options):
    crop: Crop | None = None


def area(shape):
    canvas = np.zeros((HEIGHT, WIDTH), np.uint8)
    if shape == "rectangle":
        canvas[36:164, 40:200] = 1
    elif shape == "fan":
        cv2.ellipse(canvas, (120, -20), (190, 190), 90, -36, 36, 1, -1)
        cv2.circle(canvas, (120, -20), 40, 0, -1)
    else:
        cv2.circle(canvas, (120, 90), 100, 1, -1)
    return canvas > 0


def screen(shape, seed=0, surround=0):
    tissue = phantom("clear", np.random.default_rng(seed), WIDTH, HEIGHT)[0]
    if shape == "disc":
        return np.where(area(shape)[..., None], tissue[..., None] * [1, 0.5, 0.4], surround).astype(np.uint8)
    return np.where(area(shape), np.maximum(tissue, surround), surround).astype(np.uint8)


def printed(pixels, text, at=(6, 20), size=0.45, weight=1):
    return cv2.putText(pixels.copy(), text, at, cv2.FONT_HERSHEY_SIMPLEX, size, (255, 255, 255), weight, cv2.LINE_AA)


def as_jpeg(pixels, quality=75):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=quality)
    return read_image(buffer.getvalue())


def seen(pixels, crop="auto"):
    return cropped(Scan.of(pixels), crop).viewport.cut(pixels)


def kept(pixels):
    """Whether each pixel reaches a model unpainted."""
    viewport = cropped(Scan.of(pixels), "auto").viewport
    return viewport.paste(viewport.cut(np.full(pixels.shape[:2], 255, np.uint8))) == 255


@pytest.mark.parametrize(
    ("given", "crop"),
    [
        ("Auto", "auto"),
        ("[40, 60,40,20]", (40, 60, 40, 20)),
        (["0.1", "0", "0.25", "30"], (0.1, 0, 0.25, 30)),
        (None, None),
    ],
)
def test_a_crop_is_read_from_text_and_outlasts_json(given, crop):
    block = parse(Block, {"crop": given})
    assert block.crop == crop
    assert Block.model_validate_json(block.model_dump_json()) == block


@pytest.mark.parametrize("given", ["yes", True, "1234", [1, 2, 3], [-1, 0, 0, 0], [1.5, 0, 0, 0], ["nan", 0, 0, 0]])
def test_a_wrong_crop_gets_one_line_of_advice(given):
    with pytest.raises(InputError, match=r"^data\.crop: give auto, or the left, top, right and bottom margins[^\n]*$"):
        parse(Block, {"crop": given}, "data")


def test_margins_count_from_the_frame_and_stay_within_a_declared_region():
    scan = Scan.of(screen("rectangle"))
    assert cropped(scan, Margins(40, 0.2, 0.25, 0)).viewport.window == (40, 36, 180, 180)
    declared = replace(scan, viewport=Viewport((WIDTH, HEIGHT), (50, 10, 230, 170)))
    assert cropped(declared, Margins(40, 20, 40, 0)).viewport.window == (50, 20, 200, 170)
    assert cropped(declared, "auto").viewport.window == (50, 36, 200, 164)
    assert cropped(scan, None) is scan


def test_margins_that_leave_nothing_are_refused():
    with pytest.raises(InputError, match="leave nothing of a picture of 240 x 180"):
        cropped(Scan.of(screen("fan")), Margins(120, 0, 120, 0))
    with pytest.raises(InputError, match="opposite margins"):
        parse(Block, {"crop": [0, 0.5, 0, 0.5]})


@pytest.mark.parametrize("surround", [0, 16])
@pytest.mark.parametrize("shape", ["rectangle", "fan", "disc"])
def test_what_a_model_sees_holds_the_whole_scan_and_does_not_depend_on_the_print(shape, surround):
    plain = screen(shape, surround=surround)
    for text, size, weight in (("4a", 0.45, 1), ("T2", 0.6, 2)):
        labelled = printed(plain, text, size=size, weight=weight)
        before = labelled.copy()
        assert np.array_equal(seen(labelled), seen(plain))
        assert np.array_equal(labelled, before)
    assert kept(plain)[area(shape)].mean() > 0.998


@pytest.mark.parametrize("shape", ["rectangle", "fan", "disc"])
@pytest.mark.parametrize("zoom", [1, 5])
def test_print_goes_from_jpegs_of_any_size(shape, zoom):
    plain, labelled = (
        cv2.resize(one, None, fx=zoom, fy=zoom) for one in (screen(shape), printed(screen(shape), "4a", (4, 14)))
    )
    is_kept = kept(as_jpeg(labelled))
    assert not is_kept[as_grey(labelled) != as_grey(plain)].any()
    assert is_kept[as_grey(plain) > 30].mean() > 0.999


def test_a_banner_and_a_grey_bar_go_too():
    pixels = screen("rectangle")
    pixels[:26] = 70
    pixels[50:130, 220:228] = np.linspace(255, 0, 80)[:, None]
    assert cropped(Scan.of(printed(pixels, "Clinic of St Anne")), "auto").viewport.window == (40, 36, 200, 164)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    shape=st.sampled_from(["rectangle", "fan"]),
    x=st.integers(54, 186),
    y=st.integers(66, 164),
    radius=st.integers(8, 24),
    has_shadow=st.booleans(),
)
def test_a_pitch_black_cyst_or_shadow_at_the_edge_stays_in_the_window(shape, x, y, radius, has_shadow):
    dark = cv2.circle(np.zeros((HEIGHT, WIDTH), np.uint8), (x, y), radius, 1, -1) > 0
    dark[y:, x - radius : x + radius] |= has_shadow
    dark &= area(shape)
    pixels = np.where(dark, 0, screen(shape)).astype(np.uint8)
    viewport = cropped(Scan.of(pixels), "auto").viewport
    assert viewport.cut(dark).sum() == dark.sum()
    assert viewport.cut(pixels).sum() >= 0.995 * pixels.sum()


def test_a_scan_that_fades_into_black_is_not_cut_on_that_side():
    fading = screen("rectangle") * np.linspace(1.5, -0.8, HEIGHT).clip(0, 1)[:, None] ** 2
    pixels = printed(fading.astype(np.uint8), "4a", (100, 172))
    scan = cropped(Scan.of(pixels), "auto")
    assert scan.viewport.window == (40, 36, 200, HEIGHT)
    assert scan.viewport.cut(pixels)[-30:].max() == 0


def test_dark_tissue_along_the_rim_is_no_surround():
    random = np.random.default_rng(0)
    pixels = phantom("clear", random)[0]
    pixels[90:] = np.rint(random.normal(20, 3, pixels[90:].shape))
    assert np.array_equal(seen(pixels), pixels)


def test_a_dim_echo_below_a_black_band_is_kept():
    pixels = screen("rectangle")
    pixels[110:] = 0
    pixels[140:148, 100:130] = screen("rectangle")[140:148, 100:130] // 5
    assert kept(pixels)[141:147, 102:128].all()


def test_a_picture_without_a_surround_or_without_a_scan_stays_whole():
    black = np.zeros((HEIGHT, WIDTH), np.uint8)
    for pixels in (phantom("cyst", np.random.default_rng(0))[0], black, printed(black, "no signal"), black[:1, :1]):
        scan = Scan.of(pixels)
        assert cropped(scan, "auto") is scan


def test_a_clip_has_one_window_that_holds_what_any_part_of_it_shows(dicom):
    frames = np.array([screen("rectangle", seed) for seed in range(10)])
    frames[:5, :, 120:] = frames[5:, :, :120] = 0
    scan = cropped(read_scan(dicom(frames)), "auto")
    assert scan.viewport.window == (40, 36, 200, 164)
    assert np.array_equal(scan.frames[7], frames[7])


def shortcuts(pictures, labels):
    samples = (
        Sample(str(n), str(n), label, str(n), b"", traits=measure_traits(picture))
        for n, (picture, label) in enumerate(zip(pictures, labels, strict=True))
    )
    return [problem.cause for problem in find_shortcuts(Dataset(tuple(samples), True))]


LABELS = ["benign", "malignant"] * 30


@pytest.mark.parametrize("shape", ["rectangle", "fan", "disc"])
@pytest.mark.parametrize("words", [("3", "5"), ("6", "9"), ("LOW", "TOP"), ("ON", "NO")])
def test_a_printed_label_is_reported_until_it_is_cropped(shape, words):
    pictures = [printed(screen(shape, n), words[n % 2]) for n in range(60)]
    (found,) = (one for one in shortcuts(pictures, LABELS) if "printed outside the scanned area" in one)
    assert "AUC of 1.00" in found and "data.crop=auto" in found
    assert shortcuts(map(seen, pictures), LABELS) == []


def busy_screen(number, grade, random):
    """A JPEG with a date that changes, and a grade whose place wavers."""
    pixels = printed(screen("rectangle", number), f"{random.integers(10**5, 10**6)}", (150, 18))
    return as_jpeg(printed(pixels, grade, tuple(random.integers(-3, 4, 2) + np.array([12, 14]))))


def test_a_grade_on_only_some_jpegs_is_found_among_other_digits():
    random = np.random.default_rng(0)
    grades = [random.choice([("2", "3"), ("4", "5")][n % 2]) if n % 7 > 1 else "" for n in range(120)]
    pictures = [busy_screen(n, grade, random) for n, grade in enumerate(grades)]
    assert any("printed outside" in one for one in shortcuts(pictures, LABELS * 2))


@pytest.mark.parametrize("seed", range(4))
def test_print_that_says_nothing_of_the_label_raises_no_alarm(seed):
    random = np.random.default_rng(seed)
    assert shortcuts([busy_screen(n, str(random.integers(2, 6)), random) for n in range(60)], LABELS) == []


def test_a_label_on_the_tissue_itself_is_reported_with_margins_for_a_fix():
    random = np.random.default_rng(0)
    pictures = [printed(phantom("clear", random)[0], "35"[n % 2], (6, 18), 0.5, 2) for n in range(60)]
    assert any("printed over the scan" in one and "data.crop=[" in one for one in shortcuts(pictures, LABELS))
    assert shortcuts([seen(picture, Margins(0, 24, 0, 0)) for picture in pictures], LABELS) == []


def test_no_real_mask_is_cut(real_data):
    pairs = [(path, str(path).replace("_mask", "")) for path in real_data.glob("busi/*/*_mask.png")]
    pairs += [(path, str(path).replace("_tumor", "")) for path in real_data.glob("breast-lesions-usg/*/*_tumor.png")]
    frames = real_data / "gallbladder-vascularity/images"
    pairs += [(path, frames / f"{path.stem}.jpg") for path in frames.with_name("masks").iterdir()]
    for mask, image in pairs:
        region, scan = read_mask(mask.read_bytes()), read_scan((real_data / image).read_bytes())
        assert cropped(scan, "auto").viewport.cut(region).sum() == region.sum(), mask.name
    assert len(pairs) == 780 + 252 + 182
