"""From the arrays that an exported graph gives to a prediction."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gbray.data.pixels.viewport import Viewport
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.familiarity import Familiarity, appearance
from gbray.models.finding import parts_of
from gbray.models.prediction import FrameCall, as_plain
from gbray.tasks.classes import Classes
from gbray.tasks.outputs import Boxes, Labels, Masks, Output, Ungraded


def as_output(description: Mapping[str, Any], arrays: Sequence[np.ndarray], viewport: Viewport) -> Output:
    named = dict(zip(description["outputs"], arrays, strict=True))
    classes, calibration = Classes(**description["classes"]), Calibration(threshold=description["threshold"])
    if "boxes" in named:
        return Boxes(classes, named["boxes"].astype(float), calibration, viewport, named.get("lesion_map"))
    if "maps" in named:
        return Masks(classes, named["maps"], calibration, viewport)
    return Labels(classes, named["probabilities"], calibration)


def answer(
    description: Mapping[str, Any], image: np.ndarray, viewport: Viewport, output: Output | None, finding: Output | None
) -> dict[str, Any]:
    """`finding` is what a region model said. There is no `output` where it found nothing to grade."""
    placed = (output or Ungraded.among(Classes(**description["classes"]))).placed(viewport)
    details = {name: getattr(placed, name) for name in placed.details}
    if finding:
        parts = parts_of(finding.placed(viewport), description["region_classes"])
        details["regions_of_interest"] = [part.measured(viewport) for part in parts]
    unfamiliar = None
    if description["familiarity"]:
        unfamiliar = Familiarity(**description["familiarity"]).flags(appearance(image)[None]).item()
    call = FrameCall(
        placed.label, placed.probabilities, unfamiliar, uncertainty=round(placed.uncertainty, 4), **details
    )
    return {"model": description["model"], "version": description["version"]} | as_plain(call)
