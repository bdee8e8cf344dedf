import cv2
import numpy as np
import pytest
from skimage.feature import hog

from gbray.mil.features import FEATURE_NAMES, fixed_features

ROWS, COLUMNS = np.indices((64, 64))


def features_of(grey):
    [features] = fixed_features(np.repeat(grey[None, ..., None], 3, axis=3).astype(np.uint8))
    return dict(zip(FEATURE_NAMES, features, strict=False))


@pytest.mark.parametrize("side", [24, 64])
def test_hog_agrees_with_scikit_image(side):
    noise = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    bands = np.repeat(noise[:1], side, axis=0)
    patches = np.array([noise, noise // 100, cv2.blur(noise, (9, 5)), bands, bands.swapaxes(0, 1), 0 * noise])
    columns = [index for index, name in enumerate(FEATURE_NAMES) if name.startswith("hog_")]
    greys = [cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY).astype(float) for patch in patches]
    expected = [hog(grey, 7, (side // 4, side // 4), (2, 2), "L2-Hys") for grey in greys]
    np.testing.assert_allclose(fixed_features(patches)[:, columns], expected, atol=1e-5)


def test_coarseness_is_the_widest_window_that_sees_the_full_contrast():
    assert features_of(COLUMNS % 2 * 255)["tamura_coarseness"] == 1
    assert features_of(0 * COLUMNS)["tamura_coarseness"] == 16
    # Stripes of 2: windows of 2 differ on a border. Between borders no windows differ, and the widest wins.
    assert features_of(ROWS // 2 % 2 * 255)["tamura_coarseness"] == (2 + 16) / 2
    # Stripes of 4: windows of 4 differ in full on a border. One pixel off it they tie with windows of 2.
    assert features_of(COLUMNS // 4 % 2 * 255)["tamura_coarseness"] == (4 + 4 + 16 + 4) / 4


def test_contrast_is_the_deviation_over_the_fourth_root_of_the_kurtosis():
    assert features_of((ROWS < 32) * 200)["tamura_contrast"] == pytest.approx(100)
    assert features_of((ROWS < 16) * 200)["tamura_contrast"] == pytest.approx(50 * 3**0.5 / (7 / 3) ** 0.25)


def test_directionality_falls_as_a_second_direction_appears():
    assert features_of(COLUMNS // 4 % 2 * 200)["tamura_directionality"] == 1
    assert features_of(2 * (ROWS + COLUMNS))["tamura_directionality"] == 1
    assert features_of(ROWS + COLUMNS)["tamura_directionality"] == 0  # too faint to count
    assert features_of((ROWS < 32) * 100 + (COLUMNS < 32) * 100)["tamura_directionality"] == 0
    # Seven strong borders outweigh a faint one, 8 bins away, where they cross. An even spread has a moment of 21.5.
    crossed = features_of(COLUMNS // 8 % 2 * 200 + (ROWS < 32) * 10)
    along, across = 7 * 2 * 62, 2 * (62 - 7 * 2)
    assert crossed["tamura_directionality"] == pytest.approx(1 - across / (along + across) * 8**2 / 21.5)


@pytest.mark.parametrize(
    ("block", "kind"),
    [
        ([[0, 100], [0, 100]], "vertical"),
        ([[100, 100], [0, 0]], "horizontal"),
        ([[100, 50], [50, 0]], "diagonal45"),
        ([[50, 100], [0, 50]], "diagonal135"),
        ([[100, 0], [0, 100]], "nondirectional"),
        ([[0, 6], [0, 5]], "vertical"),
        ([[0, 5], [0, 5]], None),
    ],
)
def test_edge_histogram_of_one_textured_cell(block, kind):
    grey = np.zeros((64, 64))
    grey[16:32, 32:48] = np.tile(block, (8, 8))
    found = {name: value for name, value in features_of(grey).items() if name.startswith("edge_") and value}
    shares = {"cell12": 1, "global": 1 / 16, "row1": 0.25, "column2": 0.25, "top_right": 0.25, "centre": 0.25}
    assert found == ({f"edge_{area}_{kind}": share for area, share in shares.items()} if kind else {})
