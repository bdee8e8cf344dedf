"""Speckle phantoms: generated pictures that resemble ultrasound, for the demo and the tests. No patient is in them."""

from pathlib import Path

import cv2
import numpy as np

from gbray.data.pixels.images import encode_png
from gbray.data.tables import to_csv

LESIONS = ("cyst", "mass")
LABELS = (*LESIONS, *LESIONS, "clear")


def phantom(
    label: str, random: np.random.Generator, width: int = 160, height: int = 128
) -> tuple[np.ndarray, np.ndarray]:
    """A grey uint8 picture and its lesion's mask.

    A `cyst` is a smooth black oval with a bright trail below it, a `mass` is grey and lobed and casts a shadow, and
    `clear` has no lesion.
    """
    y, x = np.mgrid[:height, :width]
    layers = np.sin(y / random.uniform(5, 9) + np.sin(x / 30 + random.uniform(0, 6)) + random.uniform(0, 6))
    echo = (1 + 0.15 * layers) * np.exp(-0.5 * y / height)
    mask = np.zeros((height, width), bool)
    if label != "clear":
        centre_x, centre_y = random.uniform(0.25, 0.75) * width, random.uniform(0.3, 0.65) * height
        reach_x, reach_y = random.uniform(0.11, 0.2, 2) * height * (1.15, 0.9)
        across, down = (x - centre_x) / reach_x, (y - centre_y) / reach_y
        lobes = 0.2 * np.sin(random.integers(5, 8) * np.arctan2(down, across) + random.uniform(0, 6))
        mask = np.hypot(across, down) < 1 + (lobes if label == "mass" else 0)
        trail = (np.abs(across) < 0.8) & (down > 0) & ~mask
        inside, below = (0.35, 0.7) if label == "mass" else (0.05, 1.5)
        echo *= cv2.GaussianBlur(np.where(mask, inside, np.where(trail, below, 1.0)), (0, 0), 1.2)
    scatter = [cv2.GaussianBlur(random.standard_normal((height, width)), (0, 0), 1.2, sigmaY=0.6) for _ in range(2)]
    speckle = np.hypot(*scatter)
    return (125 * (echo * speckle / speckle.mean()) ** 0.6).clip(0, 255).astype(np.uint8), mask


def write_phantoms(folder: Path, subjects: int, seed: int = 0, labels: tuple[str, ...] = LABELS) -> Path:
    """Write two phantoms a subject, with masks, and give the path of their manifest."""
    random = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for number in range(2 * subjects):
        label, name = labels[number // 2 % len(labels)], f"phantom-{number:03}"
        pixels, mask = phantom(label, random)
        (folder / f"{name}.png").write_bytes(encode_png(pixels))
        (folder / f"{name}_mask.png").write_bytes(encode_png(mask))
        rows.append((f"{name}.png", f"{name}_mask.png", label, f"subject-{number // 2:03}"))
    (folder / "manifest.csv").write_bytes(to_csv(["image", "mask", "label", "patient"], rows))
    return folder / "manifest.csv"
