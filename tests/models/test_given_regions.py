"""Masks and regions that a model refuses to grade."""

import cv2
import numpy as np
import pytest
from PIL import Image

from gbray.core.errors import InputError
from gbray.data.pixels.images import as_region, encode_png, read_image, read_mask


@pytest.fixture
def image(manifest):
    return read_image((manifest.parent / "phantom-050.png").read_bytes())


def square(side):
    mask = np.zeros((128, 160), np.uint8)
    mask[40 : 40 + side, 40 : 40 + side] = 255
    return mask


@pytest.mark.parametrize("form", [encode_png, np.asarray, Image.fromarray])
def test_a_photograph_is_no_mask_even_if_it_is_smooth_and_has_black_corners(trained, image, form):
    across, down = np.meshgrid(np.linspace(-1, 1, 160), np.linspace(-1, 1, 128))
    glow = np.clip(1.1 - np.hypot(across, down), 0, 1)
    laparoscopic = (glow[..., None] * [250, 120, 100]).astype(np.uint8)
    for photograph in (image, laparoscopic):
        with pytest.raises(InputError, match="like a photograph"):
            trained("mil").predict(image, form(photograph))


def test_a_mask_with_soft_edges_is_still_one():
    soft = cv2.GaussianBlur(square(70), (0, 0), 1.5)
    assert read_mask(encode_png(soft)).sum() == pytest.approx(70**2, rel=0.02)
    assert np.array_equal(as_region(soft), soft > 0)


def test_real_photographs_are_refused_and_their_masks_are_not(real_data):
    folder = real_data / "gallbladder-vascularity"
    for photograph in sorted((folder / "images").iterdir())[::6]:
        with pytest.raises(InputError, match="like a photograph"):
            read_mask(photograph.read_bytes())
    assert all(read_mask(mask.read_bytes()).any() for mask in sorted((folder / "masks").iterdir())[::6])


@pytest.mark.parametrize(("task", "side"), [("mil", 16), ("classify", 8)])
def test_a_region_needs_the_area_of_a_patch(trained, image, task, side):
    assert trained(task).predict(image, square(side)).probabilities
    with pytest.raises(InputError, match=f"too small to grade.* {side} x {side}"):
        trained(task).predict(image, square(side - 1))


def test_an_image_that_is_smaller_than_a_patch_is_graded_as_a_whole(trained, image):
    assert trained("mil").predict(image[:12, :12], np.ones((12, 12), bool)).probabilities
