import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from gbray.core.errors import InputError
from gbray.mil.patches import cut_patches, patch_corners


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def test_grid_starts_at_the_image_origin_and_runs_in_reading_order():
    region = np.zeros((200, 200), bool)
    region[10:130, 40:160] = True
    assert patch_corners(region).tolist() == [[64, 32], [96, 32], [64, 64], [96, 64]]


def test_one_missing_pixel_drops_the_patches_over_it():
    region = np.ones((64, 160), bool)
    region[5, 64] = False
    assert patch_corners(region).tolist() == [[0, 0], [96, 0]]


@pytest.mark.parametrize(("size", "overlap", "count"), [(64, 0, 4), (64, 0.75, 25), (32, 0.5, 49), (127, 0.999, 4)])
def test_size_and_overlap_set_the_grid(size, overlap, count):
    assert len(patch_corners(np.ones((128, 128), bool), size, overlap)) == count


@pytest.mark.parametrize(
    ("rows", "columns", "corner"),
    [
        (slice(90, 110), slice(140, 160), [118, 68]),
        (slice(10, 74), slice(20, 84), [20, 10]),
        (slice(0, 3), slice(297, 300), [236, 0]),
    ],
)
def test_a_region_that_holds_no_grid_patch_gets_a_centred_one_inside_the_image(rows, columns, corner):
    region = np.zeros((200, 300), bool)
    region[rows, columns] = True
    assert patch_corners(region).tolist() == [corner]


def test_the_lone_patch_of_a_scattered_region_touches_it():
    region = np.zeros((300, 300), bool)
    region[:5, :5] = region[-5:, -5:] = True
    [(x, y)] = patch_corners(region)
    assert region[y : y + 64, x : x + 64].any()


def test_patches_are_the_pixels_at_their_corners():
    image = noise(100, 150)
    patches = cut_patches(image, np.array([[80, 3], [0, 36]]))
    np.testing.assert_array_equal(patches, [image[3:67, 80:144], image[36:, :64]])


def test_a_small_image_is_centred_and_mirrored():
    image = noise(20, 40)
    [patch] = cut_patches(image, patch_corners(np.ones((20, 40), bool)))
    np.testing.assert_array_equal(patch[22:42, 12:52], image)
    np.testing.assert_array_equal(patch[2:22, 12:52], image[::-1])


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (63, 64), (64, 64), (500, 7)])
def test_any_image_gives_a_patch_of_its_own_colour(shape):
    patches = cut_patches(np.full((*shape, 3), 9, np.uint8), patch_corners(np.ones(shape, bool)))
    np.testing.assert_array_equal(patches, np.full((1, 64, 64, 3), 9))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: patch_corners(np.zeros((80, 80), bool)), "empty"),
        (lambda: patch_corners(np.ones((80, 80, 3), bool)), "height, width"),
        (lambda: patch_corners(np.ones((80, 80), bool), overlap=1), "overlap"),
        (lambda: patch_corners(np.ones((80, 80), bool), size=0), "size"),
        (lambda: cut_patches(noise(80, 80) / 255, np.array([[0, 0]])), "uint8"),
        (lambda: cut_patches(noise(80, 80), np.array([[0.5, 0]])), "integers"),
        (lambda: cut_patches(noise(80, 80), np.array([[80, 0]])), "outside"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.skipif("GBRAY_TEST_DATA" not in os.environ, reason="needs GBRAY_TEST_DATA")
def test_patch_count_of_the_gallbladder_masks():
    masks = Path(os.environ["GBRAY_TEST_DATA"], "gallbladder-vascularity/masks").glob("*.png")
    assert sum(len(patch_corners(cv2.imread(str(mask), cv2.IMREAD_GRAYSCALE) > 0)) for mask in masks) == 8711
