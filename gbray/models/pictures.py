"""The forms in which a caller may give an image or a mask."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

from gbray.core.errors import InputError
from gbray.data.files import read_source

Picture = str | os.PathLike[str] | bytes | np.ndarray | torch.Tensor | Image.Image
"""A path or `s3://` URI, a file's bytes, an array or a tensor of grey or RGB values, or a Pillow image."""

_CHANNELS = (1, 3, 4)


def is_batch(given: object) -> bool:
    """Whether it holds several pictures. An array or a tensor does if it has four axes."""
    if isinstance(given, np.ndarray | torch.Tensor):
        return given.ndim == 4
    return isinstance(given, Iterable) and not isinstance(given, str | bytes)


def as_content(picture: Picture, is_image: bool = True) -> bytes | np.ndarray:
    """A file's bytes, or an array with any channels last. What is no image is a bag of feature vectors."""
    if isinstance(picture, bytes | np.ndarray):
        return picture
    if isinstance(picture, torch.Tensor):
        values = (picture.float() if picture.is_floating_point() else picture).numpy(force=True)
        return _as_pixels(values) if is_image else values
    if isinstance(picture, Image.Image):
        upright = ImageOps.exif_transpose(picture)
        return np.asarray(upright if upright.mode.startswith(("I", "F")) else upright.convert("RGB"))
    if not isinstance(picture, str | os.PathLike):
        raise InputError(f"give a path, bytes, an array, a tensor or a Pillow image, not {type(picture).__name__}")
    if Path(picture).is_dir():
        raise InputError("it is a folder; give it alone to `gbray predict MODEL FOLDER` or gbray.predict()")
    return read_source(os.fspath(picture))


def _as_pixels(values: np.ndarray) -> np.ndarray:
    """By torchvision's conventions: channels come first, and floats run from 0 to 1."""
    if values.ndim == 3 and len(values) in _CHANNELS:
        values = values.transpose(1, 2, 0)
    if values.dtype.kind != "f":
        return values
    # Resizing a tensor overshoots a little.
    if not np.all((values > -0.25) & (values < 1.25)):
        raise InputError("a tensor of floats must run from 0 to 1; leave out any normalisation, or give it as uint8")
    return np.rint(values.clip(0, 1) * 255).astype(np.uint8)
