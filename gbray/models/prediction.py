"""What a model answers, in Python, on the command line and over HTTP."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from gbray.data.pixels.images import encode_png
from gbray.explain import Explanation, overlay
from gbray.tasks.outputs import Detection


@dataclass(frozen=True)
class FrameCall:
    label: str
    probabilities: dict[str, float]
    unfamiliar: bool | None
    """None when the model was trained on too few images to tell."""
    detections: list[Detection] | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Prediction(FrameCall):
    model: str
    version: int | None
    frames: list[FrameCall] | None = None
    """Of a clip."""
    frame: int | None = None
    """The clip's frame that speaks most for the verdict, and that `detections` lie on."""

    def to_dict(self) -> dict[str, Any]:
        return {"model": self.model, "version": self.version} | asdict(self, dict_factory=_without_unused)


@dataclass(frozen=True)
class Explained:
    prediction: Prediction
    explanations: list[Explanation]
    """One for a classifier or a bag, and one for each detection."""
    alpha: float
    frame: int | None
    pixels: np.ndarray = field(repr=False, compare=False)

    @property
    def heat(self) -> np.ndarray:
        """From 0 to 1, on the source image's own pixels."""
        heat = np.zeros(self.pixels.shape[:2], np.float32)
        for explanation in self.explanations:
            np.maximum(heat, explanation.heat(heat.shape), out=heat)
        return heat

    @property
    def overlay(self) -> np.ndarray:
        return overlay(self.pixels, self.heat, self.alpha)

    def png(self) -> bytes:
        return encode_png(self.overlay)

    def to_dict(self) -> dict[str, Any]:
        """The prediction, and `explanations`. The first one's `regions` and `faithfulness` stand beside it too."""
        each = [explanation.to_dict() for explanation in self.explanations]
        first: dict[str, Any] = each[0] if each else {"regions": [], "faithfulness": None}
        said = {"model": self.prediction.model, "version": self.prediction.version}
        said |= {} if self.frame is None else {"frame": self.frame}
        found = {"regions": first["regions"], "faithfulness": first["faithfulness"], "explanations": each}
        return said | {"prediction": self.prediction.to_dict()} | found


def _without_unused(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in pairs if value is not None or name not in ("detections", "frames", "frame")}
