from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from gbray.core.errors import InputError
from gbray.data.dataset import DataError
from gbray.data.loading import load_dataset
from gbray.data.source import Source
from gbray.detect import vendor
from gbray.detect.initial import initial_weights
from gbray.detect.network import Architecture, best_boxes, build_network, detection_loss, score_cells, with_mirror
from gbray.detect.params import DetectParams
from gbray.detect.predictor import Detector
from gbray.detect.task import DETECT
from gbray.evaluation.calibration import Calibration
from gbray.explain import ExplainOptions
from gbray.tasks.classes import Classes
from gbray.tasks.ensemble import Ensemble
from gbray.tasks.outputs import Boxes
from gbray.tasks.trainer import Job
from gbray.tasks.weights import Weights
from gbray.training.weights import to_arrays

TASK = DETECT


def fit(phantoms, parent=None, **params):
    params = DetectParams(**params)
    (step,), initial = TASK.trainer.steps(params), TASK.trainer.initial(TASK.trainer.origin(params))
    classes = TASK.scoring.find_classes(phantoms, None)
    return TASK.trainer.fit(Job(step, 0, classes, phantoms.samples[:45], phantoms.samples[45:], initial, parent))


def test_a_detector_learns_and_its_boxes_lie_in_the_source_image(phantoms, tiny_detector):
    fitted = fit(phantoms, **tiny_detector | {"epochs": 30})
    assert fitted.val["map50"] > 0.7
    predictor = TASK.predictor(TASK.scoring.find_classes(phantoms, None), fitted.weights)
    sample = next(one for one in phantoms.samples[45:] if one.label == "cyst")
    enlarged = np.kron(sample.pixels(), np.ones((3, 3), np.uint8))
    (verdict,) = predictor.predict([enlarged], [None])
    assert verdict.label == "cyst"
    assert verdict.detections[0].box == pytest.approx(np.multiply(sample.marks[0].box, 3), abs=30)


def test_a_stage_starts_from_its_parents_weights(phantoms, tiny_detector):
    parent = fit(phantoms, **tiny_detector | {"curriculum": [{"view": "zoom2", "image_size": 32}]})
    child = fit(phantoms, parent.weights, **tiny_detector | {"lr": 1e-9})
    assert "diagnostic_zoom_map50" in parent.val.keys() - child.val.keys()
    name = "model.0.conv.weight"
    assert child.weights.arrays[name] == pytest.approx(parent.weights.arrays[name], abs=1e-6)


@pytest.mark.parametrize("model", ["yolov5s", "yolov8n.yaml", "yolo11n", "yolov10n", "yolo26n", "rtdetr-resnet50"])
def test_ultralytics_networks_train_and_predict(model):
    network = build_network(Architecture(**initial_weights(model, "none").settings["architecture"]), 2)
    images, targets = torch.rand(2, 3, 64, 64), torch.tensor([[[0.2, 0.2, 0.8, 0.7, 1]], [[0, 0, 0, 0, -1]]])
    detection_loss(network, images, targets).backward()
    assert next(network.parameters()).grad.abs().sum() > 0
    with torch.no_grad():
        scored = with_mirror(network.eval(), images, score_cells(network, images))
        found = [best_boxes(network, cells, vote=True) for cells in scored]
    assert [boxes.shape[1] for boxes in found] == [6, 6]


@pytest.mark.parametrize("model", ["yolov10n", "rtdetr-resnet50"])
def test_heads_without_suppression_are_explained_too(model):
    settings = initial_weights(model, "none").settings | {"image_size": 64, "resize": "letterbox", "refine": False}
    torch.manual_seed(0)
    network = build_network(Architecture(**settings["architecture"]), 2)
    classes = Classes(names=("a", "b"), positive="b", negative="clear")
    detector = Detector(classes, Weights(settings, to_arrays(network.state_dict())))
    image = np.random.default_rng(0).integers(0, 256, (96, 128), np.uint8)
    verdict = replace(detector.predict([image], [None])[0], calibration=Calibration(threshold=1))
    (one,) = detector.explain(image, None, verdict, ExplainOptions(method="gradcam"), Ensemble([detector]))
    assert one.heat(image.shape).max() > 0 and one.box == pytest.approx(verdict.values[0, :4], abs=0.01)
    assert one.faithfulness.score > 0


def test_a_coco_checkpoint_gives_all_but_the_class_layers(phantoms, home, tmp_path):
    coco = vendor.DetectionModel("yolov5n.yaml", verbose=False).half()
    (home / "weights").mkdir(exist_ok=True)
    torch.save({"model": coco}, home / "weights/yolov5nu.pt")
    by_name, by_file = (
        initial_weights(model, "pretrained") for model in ("yolov5n", str(home / "weights/yolov5nu.pt"))
    )
    assert by_name.arrays.keys() == by_file.arrays.keys() == coco.state_dict().keys()
    arrays = fit(phantoms, model="yolov5n", image_size=64, epochs=1, lr=1e-9).weights.arrays
    assert arrays["model.9.cv1.conv.weight"] == pytest.approx(by_file.arrays["model.9.cv1.conv.weight"], abs=1e-6)
    assert len(arrays["model.24.cv3.0.2.bias"]) == 2


def test_a_checkpoint_that_would_run_code_is_refused(tmp_path):
    class Payload:
        def __reduce__(self):
            return exec, (f"open({str(tmp_path / 'ran')!r}, 'w')",)

    torch.save({"model": Payload()}, tmp_path / "bad.pt")
    with pytest.raises(InputError, match="not a whole Ultralytics checkpoint"):
        initial_weights(str(tmp_path / "bad.pt"), "pretrained")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("backbone", ["mobilenetv3_small_050", "convnext_atto"])
def test_a_timm_backbone_takes_local_weights_and_its_frozen_blocks_keep_them(backbone, phantoms, tmp_path):
    save_file(timm.create_model(backbone).state_dict(), tmp_path / "w.safetensors")
    start = initial_weights(backbone, str(tmp_path / "w.safetensors")).arrays
    params = {"model": backbone, "weights": str(tmp_path / "w.safetensors"), "image_size": 64, "epochs": 1, "freeze": 2}
    arrays = fit(phantoms, **params).weights.arrays
    first, *_, last = (name for name in start if start[name].ndim == 4)
    assert np.array_equal(arrays[first], start[first])
    assert not np.array_equal(arrays[last], start[last])
    means = [name for name in start if name.endswith("running_mean")]
    assert [np.array_equal(arrays[name], start[name]) for name in means[:1] + means[-1:]] in ([], [True, False])
    with pytest.raises(InputError, match="another model"):
        initial_weights("resnet18", str(tmp_path / "w.safetensors"))


@pytest.mark.parametrize(
    ("model", "weights", "message"),
    [
        ("yolov5ss9", "none", "Did you mean"),
        ("mobilenetv3_large", "none", "mobilenetv3_large_"),
        ("yolo11n-cls", "none", "plain detection model"),
        ("/no/such.pt", "pretrained", "/no/such.pt does not exist"),
        ("resnet18", "gone.safetensors", "gone.safetensors does not exist"),
        ("resnet10t", "pretrained", "Cannot download model.safetensors"),
    ],
)
def test_wrong_networks_are_refused_with_the_cause(model, weights, message):
    with pytest.raises(InputError, match=message):
        initial_weights(model, weights)


def test_a_missing_annotation_is_not_taken_for_a_negative(phantoms, edit_manifest):
    assert TASK.scoring.find_classes(phantoms, "MASS").model_dump() == {
        "names": ("cyst", "mass"),
        "positive": "mass",
        "negative": "clear",
        "patient_rule": "any",
        "order": (),
    }
    data = edit_manifest(lambda row: row | {"mask": ""} if row["image"] == "phantom-000.png" else row)
    with pytest.raises(DataError, match="'cyst' has no lesion marked"):
        TASK.scoring.find_classes(load_dataset(Source(**data)), None)


def test_a_plain_lesion_of_uncertain_class_is_shown_and_speaks_for_its_clip():
    classes = Classes(names=("benign", "malignant"), positive="malignant", negative="normal")
    calibration = Calibration(threshold=0.6)

    def decided(*rows):
        return Boxes(classes, np.array(rows, float)).calibrated(calibration)

    uncertain = decided([10, 10, 50, 50, 0.45, 1], [11, 10, 50, 52, 0.40, 0])
    assert [(one.label, one.score) for one in uncertain.detections] == [("malignant", pytest.approx(0.45))]
    apart = decided([10, 10, 50, 50, 0.55, 1], [60, 60, 90, 90, 0.40, 0])
    assert (uncertain.label, apart.label) == ("malignant", "normal")
    assert Boxes.of_clip([apart, uncertain]) == (uncertain, 1)
