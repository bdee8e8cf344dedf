"""Print one line of JSON for each image, as `gbray predict` does."""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

# ONNX Runtime reports to its maker unless this is set when it starts.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

from gbray.core.errors import InputError
from gbray.data.pixels.masks import check_region_size
from gbray.data.pixels.viewport import Viewport
from gbray.models.export.inputs import inputs_for, open_case
from gbray.models.export.outputs import answer, as_output
from gbray.models.finding import found_region
from gbray.tasks.outputs import Output


class ExportedModel:
    def __init__(self, folder: Path, description: dict[str, Any]) -> None:
        self.description = description
        options = onnxruntime.SessionOptions()
        # A waiting thread would keep its core from the other work on a busy machine.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(folder / description["file"], options, ["CPUExecutionProvider"])
        self.region_model = description["region_model"] and ExportedModel(folder, description["region_model"])

    def predict(self, path: str, mask: str | None = None, spacing: float | None = None) -> dict[str, Any]:
        image, viewport, region = open_case(path, mask, self.description["crop"])
        finding = None
        if region is not None:
            check_region_size(region, self.description["smallest_region"])
        elif self.region_model:
            finding = self.region_model.run(image, None)
            region = found_region(finding, self.description["region_classes"])
        output = None if finding and region is None else self.run(image, region)
        return answer(self.description, image, viewport.with_spacing(spacing), output, finding)

    def run(self, image: np.ndarray, region: np.ndarray | None) -> Output:
        arrays = self.session.run(None, inputs_for(self.description["inputs"], image, region))
        return as_output(self.description, arrays, Viewport.whole(image.shape))


def load() -> ExportedModel:
    folder = Path(__file__).resolve().parent
    return ExportedModel(folder, json.loads((folder / "description.json").read_bytes()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="PNG, JPEG, BMP or TIFF, of 8 bits")
    parser.add_argument("--mask", metavar="FILE", help="the region of interest of the images")
    parser.add_argument("--spacing", metavar="MM", type=float, help="a pixel's width, for sizes in millimetres")
    arguments = parser.parse_intermixed_args()
    model, refused = load(), False
    for image in arguments.images:
        try:
            print(json.dumps({"image": image} | model.predict(image, arguments.mask, arguments.spacing)), flush=True)
        except InputError as error:
            print(f"Error: {image}: {error}", file=sys.stderr)
            refused = True
    sys.exit(2 if refused else 0)


if __name__ == "__main__":
    main()
