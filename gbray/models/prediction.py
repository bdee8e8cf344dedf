"""What a model answers, in Python, on the command line and over HTTP."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from PIL import Image

from gbray.core.errors import InputError
from gbray.data.pixels.images import encode_png
from gbray.explain import Explanation, overlay
from gbray.models.drawing import Finding, draw_findings
from gbray.models.finding import parts_of
from gbray.tasks.outputs import Detection, Output, Region
from gbray.tasks.outputs.regions import class_numbers, draw_outline, find_parts, mask_png
from gbray.tasks.readings import counted

_ONLY_WHERE_USED = ("detections", "outline", "regions", "regions_of_interest", "frames", "frame", "outlined", "shown")
_OUTLINE_COLOUR = (92, 200, 255)


@dataclass(frozen=True, repr=False)
class FrameCall:
    label: str
    probabilities: dict[str, float]
    unfamiliar: bool | None
    """None when the model was trained on too few images to tell."""
    uncertainty: float = field(kw_only=True)
    """From 0 for a sure answer to 1 for one that the least change would tip. It is not the chance of an error."""
    detections: list[Detection] | None = field(default=None, kw_only=True)
    regions: list[Region] | None = field(default=None, kw_only=True)
    """A segmenter's, the largest first."""
    regions_of_interest: list[Region] | None = field(default=None, kw_only=True)
    """What a model that finds its own region of interest has graded."""

    @property
    def verdict(self) -> str:
        """Its label, with the probability if the label has one."""
        score = self.probabilities.get(self.label)
        return self.label if score is None else f"{self.label} {score:.0%}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {', '.join([self.verdict, *self._remarks()])}>"

    def _remarks(self) -> list[str]:
        found = {"box": self.detections, "region": self.regions}
        counts = [counted(len(own), noun) for noun, own in found.items() if own]
        return [*counts, f"uncertainty {self.uncertainty:.2f}", *(["unfamiliar image"] if self.unfamiliar else [])]


@dataclass(frozen=True)
class Outlined:
    """What a prediction's mask is drawn from."""

    output: Output
    classes: tuple[str, ...]


@dataclass(frozen=True)
class Shown:
    """What a prediction's picture is drawn on."""

    pixels: np.ndarray
    """The whole image, or the clip's frame that speaks most for the verdict."""
    region: np.ndarray | None
    """The region of interest that the model was given and has used."""


@dataclass(frozen=True, repr=False)
class Prediction(FrameCall):
    model: str
    version: int | None
    frames: list[FrameCall] | None = None
    """Of a clip."""
    frame: int | None = None
    """The clip's frame that speaks most for the verdict, and that its boxes and regions lie on."""
    outlined: Outlined | None = field(default=None, compare=False)
    shown: Shown | None = field(default=None, compare=False)

    @property
    def has_mask(self) -> bool:
        return self.outlined is not None and self.outlined.output.has_outlines

    @property
    def mask(self) -> np.ndarray:
        """On the source image's pixels: 0 for the background, and each class by its place in the model's, from 1."""
        if not (self.outlined and self.has_mask):
            raise InputError("this model draws no outlines, so it has no mask to give")
        output = self.outlined.output
        return class_numbers(parts_of(output, self.outlined.classes), output.classes.names, output.viewport)

    def mask_png(self) -> bytes:
        return mask_png(self.mask)

    def draw(self) -> Image.Image:
        """The image with its boxes, outlines and any region of interest, above the verdict."""
        if self.shown is None:
            raise InputError("this prediction has not kept its image, so it cannot be drawn")
        caption = [f"Clip: {self.verdict}" if self.frames else self.verdict, ", ".join(self._remarks())]
        if self.frames:
            caption.append(f"Shown: frame {self.frame}, counted from 0")
        return draw_findings(self.shown.pixels, self._findings(self.shown), caption)

    def png(self) -> bytes:
        return encode_png(np.asarray(self.draw()))

    def without_pixels(self) -> "Prediction":
        """Small enough to keep by the thousand. It can give no mask and no picture."""
        return replace(self, outlined=None, shown=None)

    def to_dict(self) -> dict[str, Any]:
        return {"model": self.model, "version": self.version} | as_plain(self.without_pixels())

    def _repr_png_(self) -> bytes | None:
        return self.png() if self.shown else None

    def _remarks(self) -> list[str]:
        return [*([counted(len(self.frames), "frame")] if self.frames else []), *super()._remarks()]

    def _findings(self, shown: Shown) -> list[Finding]:
        classes, findings = list(self.probabilities), []
        for box in self.detections or ():
            findings.append(Finding(classes.index(box.label), f"{box.label} {box.score:.0%}", box.outline, box.box))
        for region in self.regions or ():
            text = f"{region.label} {region.score:.0%}, {region.diameter:.0f} {region.unit}"
            findings.append(Finding(classes.index(region.label), text, region.outline))
        findings += [Finding(0, "region found", region.outline) for region in self.regions_of_interest or ()]
        if shown.region is not None:
            findings += [
                Finding(0, "region given", part.outline) for part in find_parts("", shown.region, shown.region)
            ]
        return findings


@dataclass(frozen=True, repr=False)
class Explained:
    prediction: Prediction
    explanations: list[Explanation]
    """One for a classifier or a bag, and one for each detection."""
    alpha: float
    frame: int | None
    pixels: np.ndarray = field(compare=False)

    def __repr__(self) -> str:
        return f"<Explained: {self.prediction.verdict}, {counted(len(self.explanations), 'explanation')}>"

    def _repr_png_(self) -> bytes:
        return self.png()

    @property
    def heat(self) -> np.ndarray:
        """From 0 to 1, on the source image's own pixels."""
        heat = np.zeros(self.pixels.shape[:2], np.float32)
        for explanation in self.explanations:
            np.maximum(heat, explanation.heat(heat.shape), out=heat)
        return heat

    @property
    def overlay(self) -> np.ndarray:
        """With the outlines of any regions, unless an `alpha` of 1 asks for the map alone."""
        picture = overlay(self.pixels, self.heat, self.alpha)
        call = self.prediction.frames[self.frame or 0] if self.prediction.frames else self.prediction
        for region in (call.regions or call.regions_of_interest or ()) if self.alpha < 1 else ():
            draw_outline(picture, region.outline, 1, _OUTLINE_COLOUR)
        return picture

    def png(self) -> bytes:
        return encode_png(self.overlay)

    def to_dict(self) -> dict[str, Any]:
        """The prediction, and `explanations`. The first one's `regions` and `faithfulness` stand beside it too.

        A segmenter's map names no regions, so there `regions` are the prediction's.
        """
        each = [explanation.to_dict() for explanation in self.explanations]
        first: dict[str, Any] = each[0] if each else {"regions": [], "faithfulness": None}
        said = {"model": self.prediction.model, "version": self.prediction.version}
        said |= {} if self.frame is None else {"frame": self.frame}
        prediction = self.prediction.to_dict()
        found = {"regions": prediction.get("regions", first["regions"]), "faithfulness": first["faithfulness"]}
        return said | {"prediction": prediction} | found | {"explanations": each}


def as_plain(answer: Any) -> dict[str, Any]:
    """A prediction or one of its findings, without the fields that its kind of model has no use for."""

    def used(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return {name: value for name, value in pairs if value is not None or name not in _ONLY_WHERE_USED}

    return asdict(answer, dict_factory=used)
