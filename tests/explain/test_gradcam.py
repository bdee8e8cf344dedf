import numpy as np
import pytest
import torch
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

from gbray.classify.network import Classifier, find_architecture
from gbray.classify.predictor import ClassPredictor
from gbray.data.phantoms import phantom
from gbray.explain import normalised
from gbray.tasks.classes import Classes
from gbray.tasks.weights import Weights
from gbray.training.weights import to_arrays

PICTURE = phantom("mass", np.random.default_rng(0), 128, 128)[0]


def predictor(model, names=("a", "b", "c"), seed=0):
    torch.manual_seed(seed)
    architecture = find_architecture(model)
    network = Classifier(architecture, len(names), "pool", 128)
    if model == "vit_b_32":
        torch.nn.init.normal_(network.body.heads.head.weight)  # torchvision starts it at zero.
    settings = {"architecture": architecture.model_dump(), "head": "pool", "crop": False, "equalize": "none"}
    weights = Weights(settings | {"image_size": 128}, to_arrays(network.state_dict()))
    return ClassPredictor(Classes(names=names, positive="b"), weights)


def tokens(side):
    return lambda tensor: tensor[:, 1:].unflatten(1, (side, side)).permute(0, 3, 1, 2)


@pytest.mark.parametrize(
    ("model", "layer", "reshape"),
    [
        ("resnet18", "layer4", None),
        ("convnext_atto", "stages", None),
        ("mobilenetv3_small_050", "blocks", None),
        ("torchvision/squeezenet1_0", "classifier.1", None),
        ("vit_tiny_patch16_224", "blocks.11.norm1", tokens(8)),
        ("vit_b_32", "encoder.layers.encoder_layer_11.ln_1", tokens(4)),
        ("swin_tiny_patch4_window7_224", "norm", lambda tensor: tensor.permute(0, 3, 1, 2)),
    ],
)
def test_it_finds_the_usual_layer_and_agrees_with_pytorch_grad_cam(model, layer, reshape):
    ours = predictor(model)
    maps = [normalised(ours.grad_cam(PICTURE, kind)) for kind in range(3)]
    assert any(one.any() for one in maps)
    image = torch.from_numpy(PICTURE / np.float32(255))[None, None].requires_grad_()
    with GradCAM(ours.network, [ours.network.body.get_submodule(layer)], reshape) as peer:
        for kind, own in enumerate(maps):
            theirs = peer(image, [ClassifierOutputTarget(kind)])[0]
            # It also moves the map's lowest value to zero.
            assert normalised(own - own.min()) == pytest.approx(theirs, abs=0.05)


def test_the_two_classes_of_one_logit_get_opposite_maps_and_other_weights_another():
    ours = predictor("convnext_atto", ("a", "b"))
    first, second = (ours.grad_cam(PICTURE, kind)[16::32, 16::32] for kind in (0, 1))
    assert np.corrcoef(first.ravel(), second.ravel())[0, 1] < 0
    other = predictor("convnext_atto", ("a", "b"), seed=1).grad_cam(PICTURE, 1)
    assert np.abs(normalised(other) - normalised(ours.grad_cam(PICTURE, 1))).max() > 0.5


@pytest.mark.parametrize("centre", [(55, 87), (87, 39)])
def test_the_paper_cnns_map_peaks_where_the_evidence_is_despite_its_missing_padding(centre):
    ours = predictor("paper-cnn", ("a", "b"))
    for layer in ours.network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.weight[:] = torch.outer(*[torch.tensor([0.01, 1, 0.01])] * 2) / layer.in_channels
        elif isinstance(layer, torch.nn.Linear):
            layer.weight.abs_()
    picture = np.zeros((128, 128), np.uint8)
    picture[centre[0] - 3 : centre[0] + 3, centre[1] - 3 : centre[1] + 3] = 255
    found = ours.grad_cam(picture, 1)
    assert found[centre] > 0.9 * found.max() > 0
