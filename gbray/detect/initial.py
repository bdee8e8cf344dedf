"""From `params.model` and `params.weights` to an architecture and its initial weights."""

import re
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np

from gbray.core import storage
from gbray.core.errors import InputError, suggest
from gbray.detect import vendor
from gbray.detect.network import Architecture, build_network
from gbray.tasks.weights import Weights
from gbray.training.weights import (
    cannot_download,
    check_fit,
    check_timm_name,
    existing_file,
    read_state,
    timm_weights,
    to_arrays,
)

_DETECTION_HEADS = ("Detect", "v10Detect", "RTDETRDecoder")
_COCO_RELEASE = "v8.4.0"


def initial_weights(model: str, weights: str) -> Weights:
    if model.endswith(".pt") and (Path(model).exists() or Path(model).name != model):
        layers, arrays = _read_checkpoint(model)
        architecture, arrays = _checked(layers, model), {} if weights == "none" else arrays
    elif model.endswith((".yaml", ".yml")) or model.startswith(("yolo", "rtdetr")):
        architecture, arrays = _ultralytics(model.removesuffix(".pt"), weights)
    else:
        architecture, arrays = _on_backbone(model.removeprefix("timm/"), weights)
    return Weights({"architecture": architecture.model_dump()}, arrays)


def _on_backbone(name: str, weights: str) -> tuple[Architecture, dict[str, np.ndarray]]:
    check_timm_name(name)
    architecture = Architecture(backbone=name)
    backbone = build_network(architecture, 1).model[0].backbone
    given = timm_weights(name, weights)
    # timm's feature extractors rename 'stages.0' to 'stages_0'.
    by_plain_name = {name.replace("_", "."): array for name, array in given.items()}
    own = {name: name.replace("_", ".") for name in backbone.state_dict()}
    arrays = {name: by_plain_name[plain] for name, plain in own.items() if plain in by_plain_name}
    if weights != "none":
        check_fit(backbone, arrays, "params.weights" if weights == "pretrained" else weights)
    return architecture, {f"model.0.backbone.{name}": array for name, array in arrays.items()}


def _ultralytics(model: str, weights: str) -> tuple[Architecture, dict[str, np.ndarray]]:
    is_yaml = model.endswith((".yaml", ".yml"))
    name = re.sub(r"^(yolov[35].*)u$", r"\1", model)
    layers = _read_yaml(model if is_yaml else f"{name}.yaml")
    architecture = _checked(layers, model)
    if weights == "none":
        return architecture, {}
    if weights == "pretrained" and is_yaml:
        return architecture, _torchvision_layers(layers)
    path = _coco_file(name) if weights == "pretrained" else weights
    arrays = _read_checkpoint(path)[1] if path.endswith(".pt") else read_state(path)
    check_fit(build_network(architecture, layers.get("nc", 80)), arrays, path)
    return architecture, arrays


def _read_yaml(name: str) -> dict[str, Any]:
    if Path(name).name != name:
        existing_file(name)
    try:
        return vendor.yaml_model_load(name)
    except FileNotFoundError:
        known = {re.sub(r"u?\.pt$", "", asset) for asset in vendor.GITHUB_ASSETS_NAMES if asset.endswith(".pt")}
        raise InputError(f"params.model: there is no network '{name}'. {suggest(Path(name).stem, known)}") from None
    except Exception as error:
        raise InputError(f"params.model: {name} is not an Ultralytics model YAML: {error}") from None


def _checked(layers: dict[str, Any], model: str) -> Architecture:
    # The file's path would otherwise travel with every model.
    architecture = Architecture(layers={key: value for key, value in layers.items() if key != "yaml_file"})
    try:
        head = layers["head"][-1][2]
        if head in _DETECTION_HEADS:
            build_network(architecture, 1)
    except Exception as error:
        raise InputError(f"params.model: Ultralytics cannot build {model}: {type(error).__name__}: {error}") from None
    if head not in _DETECTION_HEADS:
        raise InputError(f"params.model: {model} ends in a {head} head, and a plain detection model is needed.")
    return architecture


def _read_checkpoint(path: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    file = existing_file(path).absolute()
    try:
        checkpoint = vendor.torch_safe_load(file, safe_only=True)[0]
        network = checkpoint.get("ema") or checkpoint["model"]
        return network.yaml, to_arrays(network.state_dict())
    except Exception:
        raise InputError(f"{path} is not a whole Ultralytics checkpoint made of its standard layers.") from None


def _coco_file(name: str) -> str:
    asset = next((file for file in (f"{name}u.pt", f"{name}.pt") if file in vendor.GITHUB_ASSETS_NAMES), None)
    if asset is None:
        raise InputError(f"Ultralytics has no pretrained {name}. Set params.weights to a file, or to none.")
    path = storage.home() / "weights" / asset
    if not path.exists():
        url = f"https://github.com/{vendor.GITHUB_ASSETS_REPO}/releases/download/{_COCO_RELEASE}/{asset}"
        try:
            with urllib.request.urlopen(url, timeout=10) as response:
                storage.write(str(path), response.read())
        except OSError as error:
            raise cannot_download(url, error) from None
    return str(path)


def _torchvision_layers(layers: dict[str, Any]) -> dict[str, np.ndarray]:
    """The pretrained weights that a YAML's TorchVision layers ask for."""
    arrays: dict[str, np.ndarray] = {}
    for index, (_, _, module, arguments) in enumerate(layers["backbone"] + layers["head"]):
        if module == "TorchVision":
            options: Any = [None if value == "None" else value for value in arguments[1:]]
            try:
                layer = vendor.TorchVision(*options)
            except OSError as error:
                raise cannot_download(f"torchvision's weights for {arguments[1]}", error) from None
            arrays |= to_arrays(layer.state_dict(prefix=f"model.{index}."))
    return arrays
