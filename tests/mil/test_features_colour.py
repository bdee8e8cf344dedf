import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from gbray.mil.features import FEATURE_NAMES, fit_palette, palette_features, patch_features
from gbray.mil.features.histograms import direction_bins

ROWS, COLUMNS = np.indices((64, 64))
GREYS = np.repeat(np.arange(32, dtype=np.float32)[:, None] * 8, 3, axis=1)


def features_of(indices):
    [features] = patch_features(GREYS[indices][None].astype(np.uint8), GREYS)
    return dict(zip(FEATURE_NAMES, features, strict=True))


def nonzero(features, part):
    return {int(name[-2:]): value for name, value in features.items() if name[:-3] == f"colour_{part}" and value}


def test_mean_colour_keeps_the_channel_order():
    patch = np.zeros((1, 64, 64, 3), np.uint8)
    patch[0, :16] = 200, 100, 40
    assert patch_features(patch, GREYS)[0, :3].tolist() == [50, 25, 10]
    assert FEATURE_NAMES[:3] == ("mean_red", "mean_green", "mean_blue")


def test_histogram_and_coherence_of_two_spots():
    indices = np.zeros((64, 64), int)
    indices[2:7, 2:10] = 5  # 40 pixels, just under 1% of the patch
    indices[48:56, 16:24] = 5
    features = features_of(indices)
    assert nonzero(features, "histogram") == {0: 3992 / 4096, 5: 104 / 4096}
    assert nonzero(features, "coherent") == {0: 3992 / 4096, 5: 64 / 4096}
    assert nonzero(features, "incoherent") == {5: 40 / 4096}
    assert nonzero(features, "largest_row").keys() == {0, 5}
    assert (features["colour_largest_row_05"], features["colour_largest_column_05"]) == (52 / 64, 20 / 64)


def test_regions_join_at_corners_and_the_first_of_equals_is_the_largest():
    assert nonzero(features_of(np.eye(64, dtype=int)), "incoherent") == {}
    assert nonzero(features_of(COLUMNS % 2), "largest_column") == {0: 0.5 / 64, 1: 1.5 / 64}


def test_correlogram_is_the_chance_that_a_neighbour_has_the_same_colour():
    assert nonzero(features_of(0 * ROWS + 7), "correlogram") == pytest.approx({7: 1})
    assert nonzero(features_of(ROWS % 2 * 2 + COLUMNS % 2), "correlogram") == {}
    # Along the border between two halves, 62 pixels keep 5 of 8 neighbours and the two at its ends 3 of 5.
    expected = (31 * 64 + 62 * 5 / 8 + 2 * 3 / 5) / (32 * 64)
    assert nonzero(features_of(COLUMNS // 32), "correlogram") == pytest.approx({0: expected, 1: expected})


@pytest.mark.parametrize(
    ("bright", "direction"), [(COLUMNS >= 32, 0), (ROWS >= 32, 8), (COLUMNS < 32, 16), (ROWS < 32, 24)]
)
def test_edge_histograms_of_a_step(bright, direction):
    features = features_of(bright * 3)  # a step of 24, so Sobel gives 96 on two of the 62 inner lines
    assert nonzero(features, "edge_magnitude") == pytest.approx({0: 60 / 62, 12: 2 / 62})
    assert nonzero(features, "edge_direction") == pytest.approx({direction: 2 / 62})


def test_edge_histograms_follow_the_strongest_plane():
    rng = np.random.default_rng(0)
    palette = rng.permutation(np.indices((4, 4, 4)).reshape(3, -1).T * 20)[:32]
    patch = palette[rng.integers(32, size=(64, 64))]
    sobel = [ndimage.sobel(plane, 1) + 1j * ndimage.sobel(plane, 0) for plane in patch.transpose(2, 0, 1)]
    planes = np.array(sobel)[:, 1:-1, 1:-1].reshape(3, -1)
    gradients = planes[(planes.real**2 + planes.imag**2).argmax(axis=0), np.arange(62**2)]
    magnitudes = np.minimum(np.sqrt(gradients.real**2 + gradients.imag**2) // 8, 31).astype(int)
    directions = np.rint(np.angle(gradients[gradients != 0]) / np.pi * 16).astype(int) % 32
    expected = np.r_[np.bincount(magnitudes, minlength=32), np.bincount(directions, minlength=32)] / 62**2
    np.testing.assert_allclose(palette_features(patch[None].astype(np.uint8), palette)[0, -64:], expected, 1e-6)


@pytest.mark.parametrize(("count", "signed"), [(16, False), (32, True)])
def test_direction_bins_agree_with_the_arctangent(count, signed):
    along_y, along_x = np.mgrid[-255:256, -255:256]
    turns = np.arctan2(along_y, along_x) / (2 * np.pi if signed else np.pi)
    expected = np.floor(turns * count + 0.5) % count
    np.testing.assert_array_equal(direction_bins(along_x, along_y, count, signed=signed), expected)


def test_pixels_go_to_the_nearest_colour():
    rng = np.random.default_rng(1)
    patch, palette = rng.integers(0, 256, (1, 64, 64, 3), np.uint8), rng.uniform(0, 255, (32, 3))
    nearest = cdist(patch.reshape(-1, 3), palette).argmin(axis=1)
    np.testing.assert_array_equal(palette_features(patch, palette)[0, :32], np.bincount(nearest, minlength=32) / 4096)


def test_palette_finds_32_clusters_in_order_of_brightness():
    rng = np.random.default_rng(0)
    centres = rng.permutation(np.indices((4, 4, 4)).reshape(3, -1).T * 80 + 5)[:32]
    patches = centres[rng.integers(32, size=(8, 64, 64))] + rng.choice([-2, 2], (8, 64, 64, 3))
    palette = fit_palette(patches.astype(np.uint8), seed=0)
    assert (palette.shape, palette.dtype) == ((32, 3), np.float32)
    assert cdist(centres, palette).min(axis=1).max() < 0.5
    assert (np.diff(palette.sum(axis=1)) >= 0).all()


def test_palette_depends_on_its_seed_alone():
    patches = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8)
    np.testing.assert_array_equal(fit_palette(patches, 3), fit_palette(patches, 3))
    assert not np.array_equal(fit_palette(patches, 3), fit_palette(patches, 4))


def test_palette_is_the_same_on_any_number_of_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")  # Without it, scikit-learn takes no more threads than there are cores.
    patches = np.random.default_rng(0).integers(0, 256, (5, 64, 64, 3), np.uint8)
    palettes = []
    for threads in (1, 4):
        with threadpool_limits(threads, "openmp"):
            palettes.append(fit_palette(patches, seed=0))
    np.testing.assert_array_equal(*palettes)


@pytest.mark.parametrize("seed", range(3))
def test_palette_stays_in_range_beside_pure_black_and_white(seed):
    patches = np.random.default_rng(seed).integers(80, 180, (3, 64, 64, 3), np.uint8)
    patches[0], patches[1] = 0, 255
    palette = fit_palette(patches, seed)
    assert 0 <= palette.min() < 0.1
    assert 254.9 < palette.max() <= 255


def test_palette_of_two_colours_holds_both_and_uses_no_repeat():
    patches = np.full((1, 64, 64, 3), (200, 90, 80), np.uint8)
    patches[0, :16] = 30, 20, 10
    palette = fit_palette(patches, seed=0)
    assert palette.tolist() == [[30, 20, 10]] + [[200, 90, 80]] * 31
    assert palette_features(patches, palette)[0, :32].tolist() == [0.25, 0.75] + [0] * 30
