"""Taking gbray's quicker layers out of a network that a peer borrows."""

from torch import nn

from gbray.training import linear


def with_torch_layers(network):
    for module in network.modules():
        if type(module).__module__ == linear.__name__:
            module.__class__ = nn.Linear if isinstance(module, nn.Linear) else nn.Conv2d
    return network
