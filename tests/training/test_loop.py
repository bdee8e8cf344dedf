import copy

import pytest
import torch
from torch import nn

from gbray.training.depthwise import speed_up_depthwise
from gbray.training.loop import _make_schedule, even_batches, make_optimizer, train
from gbray.training.monitor import Monitor
from gbray.training.params import LoopParams


class Line:
    """Learns y = 2x from 17 points, with validation scores that the test dictates."""

    device, size = torch.device("cpu"), 17

    def __init__(self, scores=None):
        self.scores, self.weights_seen = scores, []

    def draw(self, indices, generator, epoch):
        inputs = (indices[:, None] - 8) / 5
        return inputs, 2 * inputs

    def loss(self, network, inputs, targets):
        return {"loss": (network(inputs) - targets).square().mean()}

    def validate(self, network):
        self.weights_seen.append(copy.deepcopy(network.state_dict()))
        return {"fitness": (score := self.scores[len(self.weights_seen) - 1]), "score": score} if self.scores else {}


def fit(objective, seed=0, monitor=None, **params):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(1, 8), nn.BatchNorm1d(8), nn.Dropout(0.05), nn.Linear(8, 1))
    settings = LoopParams(**{"epochs": 6, "batch_size": 16, "lr": 0.03, "precision": "float32"} | params)
    history = train(network, objective, settings, seed, monitor or Monitor())
    return network.state_dict(), history


def same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first if "num_batches" not in name)


@pytest.mark.parametrize("optimizer", ["adamw", "adam", "sgd", "rmsprop"])
def test_each_optimizer_learns(optimizer):
    _, history = fit(Line(), optimizer=optimizer, epochs=60, lr=0.01, batch_size=17)
    assert min(point["train_loss"] for point in history.curves[-10:]) < history.curves[0]["train_loss"] / 3


def test_no_batch_holds_one_row():
    sizes = [[len(batch) for batch in even_batches(17, size, torch.Generator())] for size in (16, 1)]
    assert sizes == [[9, 8], [3] + [2] * 7]


def test_the_best_epoch_is_kept_and_patience_ends_the_stage():
    objective = Line([0.1, 0.5, 0.4, 0.5, 0.9, 0.9])
    weights, history = fit(objective, patience=2)
    assert (len(history.curves), history.best_epoch) == (4, 2)
    assert same(weights, objective.weights_seen[1])


CHANGES = {"seed": 1, "lr": 0.01, "momentum": 0.5, "weight_decay": 0.5, "schedule": "linear", "warmup_epochs": 3}
CHANGES |= {"batch_size": 4, "average_weights": False, "precision": "bfloat16", "optimizer": "sgd"}


@pytest.mark.parametrize("name", CHANGES)
def test_every_parameter_takes_effect(name):
    assert same(fit(Line())[0], fit(Line())[0])
    assert not same(fit(Line())[0], fit(Line(), **{name: CHANGES[name]})[0])


def test_a_run_resumed_from_a_checkpoint_ends_as_the_whole_one_does():
    class Keeper(Monitor):
        def __init__(self, start=None):
            self.start, self.saved = start, []
            self.save_checkpoint = lambda content, ends_rung: self.saved.append(content)

        def wants_checkpoint(self):
            return True

        def load_checkpoint(self):
            return self.start

    whole, objective = Keeper(), Line()
    expected, _ = fit(Line(), monitor=whole)
    resumed, history = fit(objective, monitor=Keeper(whole.saved[2]))
    assert (len(objective.weights_seen), len(history.curves)) == (3, 6)
    assert same(resumed, expected)


def test_a_diverging_run_fails():
    with pytest.raises(FloatingPointError):
        fit(Line(), lr=1e30)


@pytest.mark.parametrize(("kernel", "stride", "side"), [(3, 2, 9), (5, 1, 8), (5, 2, 8), (7, 1, 4)])
def test_fast_depthwise_gradients_equal_torchs(kernel, stride, side):
    torch.manual_seed(0)
    stock = nn.Conv2d(6, 6, kernel, stride, kernel // 2, groups=6)
    fast = copy.deepcopy(stock)
    speed_up_depthwise(fast)
    assert type(fast) is not nn.Conv2d
    images = torch.randn(3, 6, side, side + 1, requires_grad=True)
    gradients = [torch.autograd.grad(one(images).square().sum(), [images, *one.parameters()]) for one in (stock, fast)]
    torch.testing.assert_close(gradients[1], gradients[0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("schedule", "halfway", "last"), [("cosine", 0.505, 0.01), ("linear", 0.505, 0.01), ("constant", 1, 1)]
)
def test_the_rate_warms_up_and_then_falls_to_a_hundredth(schedule, halfway, last):
    params = LoopParams(lr=1, epochs=50, warmup_epochs=1, schedule=schedule)
    optimizer = make_optimizer(nn.Linear(1, 1), params)
    scheduler, rates = _make_schedule(optimizer, params, 10), []
    for _ in range(501):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    assert [rates[step] for step in (0, 4, 9, 250, 500)] == pytest.approx([0.1, 0.5, 1, halfway, last], rel=0.02)
