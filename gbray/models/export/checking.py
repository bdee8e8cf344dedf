"""Whether an export answers as its model does."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gbray.core.errors import ExportFailedError
from gbray.data.phantoms import LESIONS, phantom
from gbray.data.pixels.crop import Margins
from gbray.data.pixels.images import as_rgb, encode_png, resize
from gbray.models.export.bundle import SCRIPT
from gbray.models.export.files import DESCRIPTION
from gbray.models.model import Model

TOLERANCE = 0.001
"""Of a probability."""
_MOST_SHIFT = 2.0
"""Of a box's or an outline's edge, in pixels."""
_FINDINGS = ("detections", "regions", "regions_of_interest")
_SIDE = 512
_SHAPES = ((0.8, 0.6), (0.49, 0.65), (1, 1), (0.3, 0.19))
"""Widths and heights, as shares of that side."""
_TINT = (1.0, 0.7, 0.5)

Answer = Mapping[str, Any]


@dataclass(frozen=True)
class Agreement:
    images: int
    largest_difference: float
    """Between a probability of the export's and the model's."""


def check_export(model: Model, files: Mapping[str, bytes]) -> Agreement:
    """Runs the script as a user would, on generated pictures, as a model holds none."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, pairs = Path(scratch), list[tuple[Answer, Answer]]()
        for name, content in files.items():
            (folder / name).write_bytes(content)
        for images, mask in _write_cases(model, folder, _largest_side(json.loads(files[DESCRIPTION]))):
            # A GPU's convolutions would otherwise round to 10 bits.
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                expected = [model.predict(image, mask).to_dict() for image in images]
            pairs += zip(expected, _run_script(folder, images, mask), strict=True)
    if faults := [fault for pair in pairs for fault in differences(*pair)]:
        raise ExportFailedError(f"The export does not answer as the model does, so nothing was written: {faults[0]}.")
    return Agreement(len(pairs), max(probability_gap(*pair) for pair in pairs))


def probability_gap(expected: Answer, found: Answer) -> float:
    wanted, given = expected["probabilities"], found["probabilities"]
    return float(np.max([abs(wanted[name] - given.get(name, np.inf)) for name in wanted], initial=0))


def differences(expected: Answer, found: Answer) -> Iterator[str]:
    """Between gbray's answer and an export's, in words."""
    if missing := expected.keys() - found.keys():
        yield f"it lacks {', '.join(sorted(missing))}"
        return
    for key in ("model", "version", "label", "unfamiliar"):
        if found[key] != expected[key]:
            yield f"its {key} is {found[key]!r}, not {expected[key]!r}"
    if not (gap := probability_gap(expected, found)) <= TOLERANCE:
        yield f"a probability differs by {gap:.4f}, and {TOLERANCE} is allowed"
    for key in expected.keys() & _FINDINGS:
        if [one["label"] for one in found[key]] != [one["label"] for one in expected[key]]:
            yield f"it gives other {key}: {len(found[key])} against {len(expected[key])}"
        elif any(
            np.abs(_extent(a) - _extent(b)).max() > _MOST_SHIFT for a, b in zip(found[key], expected[key], strict=True)
        ):
            yield f"its {key} lie elsewhere"


def _extent(finding: Answer) -> np.ndarray:
    if "box" in finding:
        return np.array(finding["box"])
    return np.append(np.min(finding["outline"], 0), np.max(finding["outline"], 0))


def _largest_side(description: Answer) -> int:
    """A detector that works at the native scale takes no image that passes its picture."""
    pictures = [one["preparation"] for one in description["inputs"].values() if "preparation" in one]
    sides = [picture["image_size"] for picture in pictures if picture["method"] == "native"]
    if description["region_model"]:
        sides.append(_largest_side(description["region_model"]))
    return min(sides, default=_SIDE)


def _write_cases(model: Model, folder: Path, side: int) -> list[tuple[list[Path], Path | None]]:
    """Images in grey and in colour, by the mask that they share."""
    random, cases = np.random.default_rng(0), dict[Path | None, list[Path]]()
    for number, shape in enumerate(_SHAPES):
        pixels, region = phantom(LESIONS[number % len(LESIONS)], random)
        width, height = (round(share * side) for share in shape)
        pixels, region = (_fitted(model, resize(one, width, height)) for one in (pixels, region.astype(np.uint8)))
        is_masked = model.needs_mask or (model.predictor.needs_region and number == 0)
        mask = folder / f"{number}-mask.png" if is_masked else None
        if mask:
            mask.write_bytes(encode_png(region > 0))
        for name, picture in {"grey": pixels, "colour": (as_rgb(pixels) * _TINT).astype(np.uint8)}.items():
            (image := folder / f"{number}-{name}.png").write_bytes(encode_png(picture))
            cases.setdefault(mask, []).append(image)
    return [(images, mask) for mask, images in cases.items()]


def _fitted(model: Model, pixels: np.ndarray) -> np.ndarray:
    """With room for those margins of the model's crop that are in pixels."""
    if not isinstance(crop := model.card.crop, Margins):
        return pixels
    left, top, right, bottom = (int(margin) for margin in crop)
    return np.pad(pixels, ((top, bottom), (left, right)))


def _run_script(folder: Path, images: Sequence[Path], mask: Path | None) -> list[Answer]:
    command = [sys.executable, folder / SCRIPT, *images, *(["--mask", mask] if mask else [])]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise ExportFailedError(f"The export does not run, so nothing was written: {done.stderr[-1000:]}")
    return [json.loads(line) for line in done.stdout.splitlines()]
