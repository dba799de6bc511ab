"""The network that draws what a code holds. It learns from finished codes, and changes none."""

import torch
from torch import Tensor, nn

from osq.training.features.batches import Batches
from osq.training.features.layers import perceptron
from osq.training.features.network import Codecs
from osq.training.loop import fit

POINTS = 256
_HIDDEN = [96, 96]
_BATCH = 32
_LEARNING_RATE = 5e-3


def chamfer(pictures: Tensor, clouds: Tensor) -> Tensor:
    """The mean squared distance to the other's nearest point, both ways, for [N, P, 3] each."""
    with torch.no_grad():
        distances = torch.cdist(pictures, clouds)
    to_cloud = pictures - clouds.take_along_dim(distances.min(2).indices[..., None], 1)
    to_picture = clouds - pictures.take_along_dim(distances.min(1).indices[..., None], 1)
    return to_cloud.square().sum(2).mean() + to_picture.square().sum(2).mean()


def train_pictures(
    codecs: Codecs, batches: Batches, validation: Tensor, seconds: float | None
) -> nn.Sequential:
    recipe, members = codecs.recipe, codecs.members
    network = perceptron(members, [recipe.channels, *_HIDDEN, 3 * POINTS]).to(validation.device)

    def loss(clouds: Tensor) -> Tensor:
        values = codecs.symbols(clouds) + codecs.bottleneck.median
        pictures = network(values[None])[0].T.reshape(-1, POINTS, 3)
        return chamfer(pictures, clouds[:, :, :POINTS].mT.repeat_interleave(members, 0))

    fit(
        network,
        [torch.optim.Adam(network.parameters(), _LEARNING_RATE, fused=True)],
        lambda _: loss(batches.draw(_BATCH)[0]),
        lambda: sum(loss(clouds).item() for clouds in validation.split(_BATCH)),
        steps=recipe.picture_steps,
        seconds=seconds,
        validations=2,
    )
    return network
