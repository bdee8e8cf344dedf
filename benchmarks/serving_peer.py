"""The classifier's convnext_atto as plain PyTorch in MLflow, in two forms."""

import base64

import cv2
import mlflow
import numpy as np
import torch

import gbray
from benchmarks.models import model_folder
from benchmarks.plain import with_torch_layers


def prepare(content, side):
    grey = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE)
    return cv2.resize(cv2.equalizeHist(grey), (side, side))[None] / np.float32(255)


class FromFiles(mlflow.pyfunc.PythonModel):
    """What a careful user writes: it takes the file, as gbray does, and so parses no tensor from JSON."""

    def __init__(self, network, side):
        self.network, self.side = network, side

    def predict(self, context, model_input, params=None):
        images = np.array([prepare(base64.b64decode(text), self.side) for text in model_input["image"]])
        with torch.inference_mode():
            return self.network(torch.from_numpy(images)).softmax(1).numpy()


def save(folder):
    predictor = gbray.load(model_folder("convnext")).predictor
    network, side = with_torch_layers(predictor.network), predictor.settings.image_size
    signature = mlflow.models.infer_signature(np.zeros((1, 1, side, side), np.float32))
    options = {"serialization_format": "pickle", "pip_requirements": []}
    mlflow.pytorch.save_model(network, f"{folder}/tensors", signature=signature, **options)
    mlflow.pyfunc.save_model(f"{folder}/files", python_model=FromFiles(network, side), pip_requirements=[])
    return side
