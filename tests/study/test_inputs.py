import pytest

from gbray.classify.network import Classifier, find_architecture
from gbray.study.config.spec import parse_study
from gbray.study.inputs import gather_inputs


def test_every_combination_of_searched_values_has_its_initial_weights(edit_manifest):
    data = edit_manifest(lambda row: row["label"] != "clear" and row)
    search = {"method": ["sil-cnn", "mean-logistic"], "features": ["paper", "mobilenetv3_small_050"]}
    study = parse_study({"task": "mil", "name": "pairs", "data": data, "params": {"weights": "none"}, "search": search})
    inputs, (arm,) = gather_inputs(study), study.arms
    for method in search["method"]:
        for features in search["features"]:
            params = inputs.params_of(arm, {"method": method, "features": features}, inputs.splits[0])
            backbone = inputs.initial_of(params).backbone
            assert bool(backbone) == ((method, features) == ("mean-logistic", "mobilenetv3_small_050"))


@pytest.mark.parametrize(("name", "mean"), [("efficientnet_v2_l", 0.5), ("resnet18", 0.485), ("googlenet", 0.5)])
def test_a_torchvision_network_takes_the_mean_of_its_weights(name, mean):
    network = Classifier(find_architecture(f"torchvision/{name}"), 2, "pool", 224)
    assert network.mean.ravel()[0].item() == pytest.approx(mean)
