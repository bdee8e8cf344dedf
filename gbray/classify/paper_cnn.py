"""The gallstone paper's network."""

from itertools import pairwise

from torch import Tensor, nn

from gbray.core.errors import InputError

SMALLEST_INPUT = 94
MAP_START, MAP_STRIDE = 38.5, 16
"""Without padding, the last convolution's cells are centred on these pixels, not spread over the whole input."""
_CHANNELS = (1, 32, 32, 32, 64, 64)


class PaperCNN(nn.Module):
    """Five unpadded 3 x 3 convolutions, each with ReLU and max pooling, and dense layers of 128, 64 and `outputs`.

    Takes (n, 1, side, side) and gives logits. With the pooling head and one output it has 90,881 parameters.
    """

    def __init__(self, outputs: int = 1, head: str = "pool", image_size: int = 224) -> None:
        super().__init__()
        if image_size < SMALLEST_INPUT:
            raise InputError(f"params.image_size: paper-cnn needs at least {SMALLEST_INPUT} px, not {image_size}.")
        self.features = nn.Sequential()
        side = image_size
        for before, after in pairwise(_CHANNELS):
            # ReLU and max pooling commute, and in this order ReLU sees a quarter of the values.
            self.features.extend([nn.Conv2d(before, after, 3), nn.MaxPool2d(2), nn.ReLU(inplace=True)])
            side = (side - 2) // 2
        # Grad-CAM reads the last convolution after its ReLU.
        self.features[-2], self.features[-1] = nn.ReLU(), nn.MaxPool2d(2)
        self.gather = nn.AdaptiveAvgPool2d(1) if head == "pool" else nn.Identity()
        width = _CHANNELS[-1] * (1 if head == "pool" else side**2)
        self.dense = nn.Sequential(
            nn.Linear(width, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, outputs)
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                # Keras' initialisation, which the paper's network had.
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, images: Tensor) -> Tensor:
        return self.dense(self.gather(self.features(images)).flatten(1))
