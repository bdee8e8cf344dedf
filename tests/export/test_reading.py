"""An export reads the pixels that gbray reads, or refuses the file."""

import io
from functools import partial

import cv2
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from gbray.core.errors import InputError
from gbray.data.pixels.images import read_image, read_mask
from gbray.models.export.reading import read_plain_image, read_plain_mask

RGBA = Image.fromarray(cv2.resize(np.random.default_rng(0).integers(0, 256, (9, 12, 4), np.uint8), (61, 47)))
RGB, GREY = RGBA.convert("RGB"), RGBA.convert("L")
DEEP = np.asarray(RGB).astype(np.uint16) * 16
XMP = '<rdf:Description tiff:Orientation="6"/>'
REGION = cv2.circle(np.zeros((47, 61), np.uint8), (25, 20), 12, 1, -1)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def with_text(key, text, **options):
    info = PngImagePlugin.PngInfo()
    info.add_itxt(key, text, **options)
    return saved(RGB, "PNG", pnginfo=info)


def painted(*colour):
    return Image.fromarray((REGION[..., None] * colour).astype(np.uint8))


@pytest.fixture
def read(tmp_path):
    def read(content, reader=read_plain_image):
        (tmp_path / "file").write_bytes(content)
        return reader(str(tmp_path / "file"))

    return read


MODES = {"PNG": "1 L LA P RGB RGBA", "JPEG": "L RGB", "BMP": "1 L P RGB RGBA", "TIFF": "1 L P RGB"}
PLAIN = {
    f"{mode} {kind}": partial(saved, RGB.quantize() if mode == "P" else RGBA.convert(mode), kind)
    for kind, modes in MODES.items()
    for mode in modes.split()
} | {
    "grey as RGB": lambda: saved(GREY.convert("RGB"), "PNG"),
    "palette of 4 bits": lambda: saved(RGB.quantize(16), "PNG", bits=4),
    "transparent palette": lambda: saved(RGBA.quantize(), "PNG"),
    "transparent colour": lambda: saved(RGB, "PNG", transparency=RGB.getpixel((3, 3))),
    "progressive JPEG": lambda: saved(RGB, "JPEG", progressive=True),
    "JPEG 4:2:2": lambda: saved(RGB, "JPEG", subsampling=1),
    "stereo JPEG": lambda: saved(RGB, "MPO", save_all=True, append_images=[GREY.convert("RGB")]),
    "LZW TIFF": lambda: saved(RGB, "TIFF", compression="tiff_lzw"),
    "EXIF and XMP": lambda: saved(RGB, "JPEG", exif=turned(6), xmp=XMP.encode()),
}


@pytest.mark.parametrize("name", PLAIN)
def test_an_ordinary_file_gives_gbrays_pixels(name, read):
    content = PLAIN[name]()
    assert np.array_equal(read(content), read_image(content))


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_upright(kind, orientation, read):
    content = saved(RGB, kind, exif=turned(orientation))
    assert np.array_equal(read(content), read_image(content))


REFUSED = [
    ("more than 8 bits", lambda: cv2.imencode(".png", DEEP)[1].tobytes()),
    ("more than 8 bits", lambda: cv2.imencode(".png", DEEP[..., 0])[1].tobytes()),
    ("more than 8 bits", lambda: cv2.imencode(".tif", DEEP)[1].tobytes()),
    ("floating", lambda: saved(GREY.convert("F"), "TIFF")),
    ("CMYK", lambda: saved(RGB.convert("CMYK"), "JPEG")),
    ("neither grey", lambda: saved(RGB.convert("CMYK"), "TIFF")),
    ("transparency", lambda: saved(RGBA, "TIFF")),
    ("lossy", lambda: saved(RGB, "TIFF", compression="jpeg")),
    ("stored turned", lambda: saved(RGB, "TIFF", exif=turned(6))),
    ("several frames", lambda: saved(RGB, "TIFF", save_all=True, append_images=[GREY])),
    ("several frames", lambda: saved(RGB, "PNG", save_all=True, append_images=[GREY.convert("RGB")])),
    ("outside EXIF", lambda: saved(RGB, "JPEG", xmp=XMP.encode())),
    ("outside EXIF", lambda: with_text("XML:com.adobe.xmp", XMP)),
    ("compressed XMP", lambda: with_text("XML:com.adobe.xmp", XMP, zip=True)),
    ("EXIF as text", lambda: with_text("Raw profile type exif", f"\nexif\n1\n{turned(6).tobytes().hex()}")),
    ("not PNG", lambda: saved(RGB, "WEBP")),
    ("not PNG", lambda: b""),
    ("video", lambda: b"\0\0\0\x18ftypisom"),
    *(("not a whole", lambda kind=kind: saved(RGB, kind)[:-300]) for kind in MODES),
    *(("not a whole", lambda kind=kind: saved(RGB, kind)[:20]) for kind in MODES),
]


@pytest.mark.parametrize(("reason", "make"), REFUSED)
def test_what_opencv_would_read_otherwise_is_refused_by_name(reason, make, read):
    with pytest.raises(InputError, match=reason):
        read(make())


def test_dicom_is_refused_even_if_it_starts_as_a_tiff(dicom, read):
    with pytest.raises(InputError, match="is DICOM"):
        read(b"II*\0" + dicom(np.asarray(GREY))[4:])


@pytest.mark.parametrize(
    "mask",
    [
        Image.fromarray(REGION),
        Image.fromarray(REGION > 0),
        painted(255, 0, 0),
        painted(255, 0, 0).quantize(),
        painted(255, 255, 255, 255),
        painted(255, 255, 255).convert("RGBA"),
        Image.fromarray(cv2.circle(np.zeros_like(REGION), (25, 20), 12, 255, 1)),
    ],
)
def test_a_mask_gives_gbrays_region(mask, read):
    content = saved(mask, "PNG")
    region = read(content, read_plain_mask)
    assert region[20, 25] and np.array_equal(region, read_mask(content))


@pytest.mark.parametrize(
    ("mask", "kind"),
    [(GREY, "PNG"), (painted(255, 255, 255), "JPEG"), (painted(0, 0, 0, 255), "PNG"), (painted(9, 9, 9, 99), "PNG")],
)
def test_a_mask_that_needs_judgement_is_refused(mask, kind, read):
    with pytest.raises(InputError, match="one opaque colour on black"):
        read(saved(mask, kind), read_plain_mask)
