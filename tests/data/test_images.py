import io

import cv2
import numpy as np
import pytest
from PIL import Image

from gbray.core.errors import InputError
from gbray.data.pixels.images import read_image, read_mask, region_boxes

GREY = np.arange(48 * 64).reshape(48, 64).astype(np.uint8)
REGION = np.zeros((48, 64), bool)
REGION[8:24, 16:40] = True


def saved(image, kind="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, kind, **options)
    return buffer.getvalue()


def with_palette(colours):
    image = Image.fromarray(REGION.astype(np.uint8))
    image.putpalette(colours)
    return image


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "LA", "P"])
@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_grey_is_the_same_however_it_is_stored(mode, kind):
    assert np.array_equal(read_image(saved(Image.fromarray(GREY).convert(mode), kind)), GREY)


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_deep_images_are_scaled_by_their_bits_in_use(bits, channels, suffix):
    deep = np.rint(GREY / 255 * (2**bits - 1)).astype(np.uint16)
    assert np.array_equal(read_image(cv2.imencode(suffix, np.dstack([deep] * channels))[1].tobytes()), GREY)


def test_exif_rotation_turns_images_and_masks_alike():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(read_image(saved(GREY, exif=exif)), np.rot90(GREY, -1))
    assert np.array_equal(read_mask(saved(REGION, exif=exif)), np.rot90(REGION, -1))


MASKS = {
    "1-bit": saved(REGION),
    "0/1": saved(REGION.astype(np.uint8)),
    "16-bit": saved(REGION.astype(np.uint16)),
    "opaque colour": saved((REGION[..., None] * [0, 0, 90, 0] + [0, 0, 0, 255]).astype(np.uint8)),
    "white on transparent": saved((REGION[..., None] * [0, 0, 0, 255] + [255, 255, 255, 0]).astype(np.uint8)),
    "black on transparent": saved((REGION[..., None] * [0, 0, 0, 255]).astype(np.uint8)),
    "palette": saved(with_palette([0, 0, 0, 128, 0, 0])),
    "palette without black": saved(with_palette([68, 1, 84, 253, 231, 37])),
    "jpeg": saved(REGION.astype(np.uint8) * 255, "JPEG", quality=40),
}


@pytest.mark.parametrize("name", MASKS)
def test_masks_mark_the_same_region(name):
    assert np.array_equal(read_mask(MASKS[name]), REGION)


def test_each_lesion_gets_a_box_and_a_speck_none():
    region = REGION.copy()
    region[30:40, 50:60] = region[45, 2] = True
    assert region_boxes(region) == [(16, 8, 40, 24), (50, 30, 60, 40)]


@pytest.mark.parametrize("content", [b"", b"not an image", saved(GREY, "JPEG")[:-200]])
def test_broken_files_are_refused(content):
    with pytest.raises(InputError, match="not a whole"):
        read_image(content)


def test_a_huge_image_is_refused():
    with pytest.raises(InputError, match="million pixels"):
        read_image(saved(Image.new("1", (9000, 8000))))
