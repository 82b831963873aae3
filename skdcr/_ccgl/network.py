"""The convolutional autoencoder whose one-channel bottleneck is the consensus graph."""

from __future__ import annotations

from itertools import pairwise

from torch import Tensor, nn

from .._backend.random import Random
from .sites import Sites

DEPTH = 3


class Convolution(nn.Module):
    """A 3 x 3 convolution and a ReLU, which starts near a weighted sum of its input channels."""

    def __init__(
        self, n_in: int, n_out: int, shares: Tensor | float, bias: bool, random: Random
    ) -> None:
        super().__init__()
        kernel = random.normal(n_out, n_in, 3, 3) * 0.02 * (2 / (9 * (n_in + n_out))) ** 0.5
        kernel[:, :, 1, 1] += shares
        self.kernel, self.bias = nn.Parameter(kernel), nn.Parameter(kernel.new_zeros(n_out), bias)

    def forward(self, sites: Sites, image: Tensor) -> Tensor:
        kernel, bias = self.kernel.to(image.device), self.bias.to(image.device)
        return sites.convolve(image, kernel, bias).relu()


class Autoencoder(nn.Module):
    """Channels V, 4, 2, 1, 2, 4, V.

    At stride 1 a transposed convolution is a convolution, so both halves use one. Each layer
    starts near the mean of its input channels: from a random start, the single ReLU channel
    in the middle can be zero everywhere and never recover.
    """

    def __init__(self, view_weights: Tensor, random: Random, bias: bool = True) -> None:
        super().__init__()
        layers = [Convolution(len(view_weights), 4, view_weights, bias, random)]
        for n_in, n_out in pairwise([4, 2, 1, 2, 4, len(view_weights)]):
            layers.append(Convolution(n_in, n_out, 1 / n_in, bias, random))
        self.encoder, self.decoder = nn.ModuleList(layers[:DEPTH]), nn.ModuleList(layers[DEPTH:])

    def encode(self, sites: Sites, graphs: Tensor) -> Tensor:
        return _apply_layers(self.encoder, sites, graphs)

    def decode(self, sites: Sites, consensus: Tensor) -> Tensor:
        return _apply_layers(self.decoder, sites, consensus)


def _apply_layers(layers: nn.ModuleList, sites: Sites, image: Tensor) -> Tensor:
    for layer in layers:
        image = layer(sites, image)
    return image
