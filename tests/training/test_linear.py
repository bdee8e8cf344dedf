import copy

import torch
from torch import nn

from gbray.training.frozen.linear import speed_up_linear


def test_quicker_linear_layers_give_the_same_outputs_and_gradients_and_can_be_exported():
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Linear(24, 40), nn.GELU(), nn.Linear(40, 8, bias=False))
    quick, tokens = copy.deepcopy(plain), torch.randn(3, 24, 17).mT.requires_grad_()
    speed_up_linear(quick)
    with torch.no_grad():
        torch.testing.assert_close(quick(tokens), plain(tokens))
        assert "mkldnn" not in str(torch.export.export(quick, (tokens.detach(),)).graph)
    torch.testing.assert_close(*(torch.autograd.grad(network(tokens).sum(), tokens) for network in (quick, plain)))
