import copy

import pytest
import torch
from torch import nn

from gbray.training.pointwise import speed_up_pointwise


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize("options", [{}, {"bias": False}, {"stride": 2}, {"padding": 1}, {"groups": 2}])
def test_outputs_and_gradients_are_those_of_torch(options, layout):
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Conv2d(4, 6, 1, **options), nn.ReLU(inplace=True)).to(memory_format=layout)
    fast, images = copy.deepcopy(plain), torch.randn(3, 4, 5, 7).contiguous(memory_format=layout).requires_grad_()
    speed_up_pointwise(fast)
    assert (type(fast[0]) is nn.Conv2d) == bool(options.keys() - {"bias"})

    def figures(network):
        output = network(images)
        return output, *torch.autograd.grad(output.square().sum(), [images, *network.parameters()])

    torch.testing.assert_close(figures(fast), figures(plain), atol=1e-4, rtol=1e-4)
