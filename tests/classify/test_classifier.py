import numpy as np
import pytest
import timm
import torch
import torchvision

from gbray.classify.fitting import LabelObjective
from gbray.classify.network import Classifier, check_input_size, find_architecture, initial_arrays
from gbray.classify.paper_cnn import PaperCNN
from gbray.classify.params import ClassifyParams
from gbray.classify.preprocess import Preprocessing
from gbray.classify.task import CLASSIFY
from gbray.core.errors import InputError
from gbray.data.dataset import DataError, Dataset
from gbray.tasks.classes import Classes
from gbray.tasks.trainer import Job, Step
from gbray.tasks.weights import Weights
from gbray.training.weights import load_matching

TASK = CLASSIFY
CNNS = ["vgg19", "densenet161", "resnet50", "alexnet", "squeezenet1_0", "googlenet", "resnext101_64x4d"]
VITS = ["vit_b_16", "vit_b_32", "vit_l_16", "vit_l_32", "vit_h_14"]


def test_the_papers_cnn_has_its_90881_parameters_and_needs_94_px():
    assert sum(tensor.numel() for tensor in PaperCNN().parameters()) == 90_881
    assert PaperCNN(3, "flatten", 224).dense[0].in_features == 64 * 5 * 5
    assert PaperCNN(1, "flatten", 94)(torch.zeros(2, 1, 94, 94)).shape == (2, 1)
    with pytest.raises(InputError, match="at least 94"):
        check_input_size(find_architecture("paper-cnn"), "pool", 93)


@pytest.mark.parametrize("name", CNNS + VITS[:2])
def test_the_papers_baselines_train_from_random_weights(name, phantoms):
    settings = {"weights": "none", "crop": False, "epochs": 1, "image_size": 64, "average_weights": False}
    params = ClassifyParams(model=f"torchvision/{name}", **settings)
    sides = phantoms.samples[:4], phantoms.samples[4:12]
    job = Job(
        TASK.trainer.steps(params)[0],
        0,
        TASK.scoring.find_classes(phantoms, None),
        *sides,
        TASK.trainer.initial(TASK.trainer.origin(params)),
    )
    (epoch,) = TASK.trainer.fit(job).curves
    assert 0 < epoch["train_loss"] < 50
    assert np.isfinite(epoch["val_loss"])


@pytest.mark.parametrize("name", VITS[2:])
def test_the_largest_baselines_take_a_training_step_on_shapes(name):
    with torch.device("meta"):
        network = Classifier(find_architecture(f"torchvision/{name}"), 2, "pool", 224)
        logits = network(torch.zeros(2, 1, 224, 224))
        logits.sum().backward()
    assert logits.shape == (2, 2)
    assert all(tensor.grad is not None for tensor in network.parameters())


def test_a_size_that_a_network_cannot_take_is_refused():
    with pytest.raises(InputError, match="cannot take 100 px"):
        check_input_size(find_architecture("vit_b_16"), "pool", 100)


def test_local_weights_load_and_a_vits_positions_follow_the_input_size(tmp_path):
    source = timm.create_model("vit_tiny_patch16_224")
    torch.nn.init.constant_(source.pos_embed, 0.25)
    torch.save(source.state_dict(), tmp_path / "vit.pth")
    architecture = find_architecture("vit_tiny_patch16_224")
    network = Classifier(architecture, 3, "pool", 64)
    load_matching(network, initial_arrays(architecture, str(tmp_path / "vit.pth")))
    assert torch.equal(network.body.blocks[5].mlp.fc1.weight, source.blocks[5].mlp.fc1.weight)
    torch.testing.assert_close(network.body.pos_embed, torch.full((1, 17, 192), 0.25))
    torch.save(torchvision.models.squeezenet1_0().state_dict(), tmp_path / "other.pth")
    with pytest.raises(InputError, match="another model"):
        initial_arrays(architecture, str(tmp_path / "other.pth"))


def test_preprocessing_crops_scales_and_equalises():
    pixels, region = np.full((40, 40), 255, np.uint8), np.zeros((40, 40), bool)
    pixels[4:20, 8:24] = np.repeat([50, 60, 70, 150], 4)
    region[4:20, 8:24] = True

    def row(equalize):
        return Preprocessing(crop=True, equalize=equalize, image_size=16).apply(pixels, region)[0, ::4].tolist()

    assert row("none") == pytest.approx([0, 25.5, 51, 255], abs=0.6)
    assert row("histogram") == [0, 85, 170, 255]
    assert row("clahe") not in (row("none"), row("histogram"))


def test_balanced_weights_give_each_class_the_same_total():
    job = Job(Step("classifier", {}), 0, Classes(names=("a", "b"), positive="b"), [], [], Weights({}))
    objective = LabelObjective(job, [0, 0, 0, 1], ClassifyParams())
    assert objective.class_weights.tolist() == pytest.approx([2 / 3, 2])


@pytest.mark.parametrize("model", ["paper-cnn", "squeezenet1_1"])
def test_a_classifier_of_crops_learns_and_asks_for_its_region(model, phantoms):
    lesions = Dataset(tuple(one for one in phantoms.samples if one.marks), True)
    settings = {"weights": "none", "epochs": 10, "batch_size": 8, "equalize": "none", "image_size": 94, "lr": 5e-4}
    params, classes = (
        TASK.trainer.adapt(ClassifyParams(model=model, **settings), lesions),
        TASK.scoring.find_classes(lesions, None),
    )
    initial = TASK.trainer.initial(TASK.trainer.origin(params))
    fitted = TASK.trainer.fit(
        Job(TASK.trainer.steps(params)[0], 0, classes, lesions.samples[:34], lesions.samples[34:], initial)
    )
    assert fitted.val["auc"] > 0.9
    with pytest.raises(InputError, match="trained on regions of interest"):
        TASK.predictor(classes, fitted.weights).predict([lesions.samples[0].pixels()], [None])


def test_cropping_only_some_classes_is_refused(phantoms):
    with pytest.raises(DataError, match=r"params\.crop=false"):
        TASK.trainer.adapt(ClassifyParams(), phantoms)
