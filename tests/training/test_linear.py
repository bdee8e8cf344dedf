import copy
from functools import partial

import pytest
import torch
from torch import nn

from gbray.training.linear import speed_up_linear


@pytest.mark.parametrize("is_convolution", [False, True])
def test_quicker_linear_layers_give_the_same_outputs_and_gradients_and_can_be_exported(is_convolution):
    torch.manual_seed(0)
    layer = partial(nn.Conv2d, kernel_size=1) if is_convolution else nn.Linear
    plain = nn.Sequential(layer(24, 40), nn.GELU(), layer(40, 8, bias=False)).requires_grad_(False)
    given = torch.randn(3, 5, 7, 24).permute(0, 3, 1, 2) if is_convolution else torch.randn(3, 24, 17).mT
    speed_up_linear(quick := copy.deepcopy(plain))
    torch.testing.assert_close(quick(given), plain(given))
    assert "mkldnn" not in str(torch.export.export(quick, (given,)).graph)
    given.requires_grad_()
    torch.testing.assert_close(*(torch.autograd.grad(network(given).sum(), given) for network in (quick, plain)))
