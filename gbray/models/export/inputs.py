"""From files to the arrays that an exported graph takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gbray.classify.preprocess import Preprocessing
from gbray.core.errors import InputError
from gbray.data.pixels.crop import AUTO, Margins, cropped
from gbray.data.pixels.images import as_grey, as_rgb, without_specks
from gbray.data.pixels.scans import Scan
from gbray.data.pixels.viewport import Viewport
from gbray.models.export.reading import read_plain_image, read_plain_mask
from gbray.training.placement import Placement


def open_case(path: str, mask: str | None, crop: Any) -> tuple[np.ndarray, Viewport, np.ndarray | None]:
    """What the model sees of the image, where that lies in the file, and the mask's region in it."""
    pixels = read_plain_image(path)
    viewport = cropped(Scan.of(pixels), crop if crop in (None, AUTO) else Margins(*crop)).viewport
    if mask is None:
        return viewport.cut(pixels), viewport, None
    region = read_plain_mask(mask)
    if region.shape != pixels.shape[:2] or not viewport.cut(region).any():
        raise InputError("the mask must have the image's size, and mark a region of the picture")
    return viewport.cut(pixels), viewport, without_specks(viewport.cut(region))


def inputs_for(inputs: Mapping[str, Any], image: np.ndarray, region: np.ndarray | None) -> dict[str, np.ndarray]:
    """`inputs` is that part of the description. One that is no picture is the image's size."""
    size = np.array(image.shape[1::-1], np.int64)
    return {
        name: as_rgb(_picture(image, region, **about["preparation"])) if "preparation" in about else size
        for name, about in inputs.items()
    }


def _picture(image: np.ndarray, region: np.ndarray | None, method: str, **settings: Any) -> np.ndarray:
    if settings["crop"] and region is None:
        raise InputError("this model was trained on regions of interest, so it needs one: give --mask FILE")
    if method == "stretch":
        return Preprocessing(**settings).apply(image, region)
    side = settings["image_size"]
    placement = Placement.of(image, side, method)
    if placement.side > side:
        raise InputError(f"this export takes images of at most {side} x {side} pixels; use gbray predict")
    return placement.pad(placement.scale(image if settings["colour"] else as_grey(image)))
