"""The one place that imports Ultralytics, with its calls home, installs and pickles turned off."""

import atexit
import os
import shutil
import tempfile

from PIL import Image

# A settings file shared between processes can be read half-written, which turns the uploading integrations back on.
_settings_folder = tempfile.mkdtemp(prefix="gbray-yolo-")
atexit.register(shutil.rmtree, _settings_folder, ignore_errors=True)
_before = dict(os.environ)
os.environ.update(
    YOLO_OFFLINE="1",
    YOLO_AUTOINSTALL="0",
    YOLO_VERBOSE="0",
    YOLO_CONFIG_DIR=_settings_folder,
    ULTRALYTICS_SAFE_LOAD="1",
)
_open_image = Image.open

import torch  # noqa: E402, F401  (before Ultralytics, which would limit it to one thread)
from ultralytics.nn.modules import Conv, Detect, TorchVision  # noqa: E402
from ultralytics.nn.tasks import DetectionModel, RTDETRDetectionModel, torch_safe_load, yaml_model_load  # noqa: E402
from ultralytics.utils.downloads import GITHUB_ASSETS_NAMES, GITHUB_ASSETS_REPO  # noqa: E402
from ultralytics.utils.metrics import box_iou  # noqa: E402
from ultralytics.utils.nms import non_max_suppression  # noqa: E402
from ultralytics.utils.ops import xywh2xyxy, xyxy2xywh  # noqa: E402

# Ultralytics' replacement tries to install a package whenever a file is unreadable.
Image.open = _open_image
if "OMP_NUM_THREADS" not in _before:
    os.environ.pop("OMP_NUM_THREADS", None)

__all__ = [
    "GITHUB_ASSETS_NAMES",
    "GITHUB_ASSETS_REPO",
    "Conv",
    "Detect",
    "DetectionModel",
    "RTDETRDetectionModel",
    "TorchVision",
    "box_iou",
    "non_max_suppression",
    "torch_safe_load",
    "xywh2xyxy",
    "xyxy2xywh",
    "yaml_model_load",
]
