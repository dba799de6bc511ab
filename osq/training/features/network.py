"""The encoder, the bottleneck and the classifier, once for each of a recipe's lambdas."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from osq.training.features.bottleneck import Bottleneck
from osq.training.features.layers import Dense, Pool, perceptron
from osq.training.features.recipe import Recipe


class Codecs(nn.Module):
    """Independent codecs of one design that see the same batches."""

    lambdas: Tensor

    def __init__(self, recipe: Recipe, classes: int) -> None:
        super().__init__()
        self.recipe = recipe
        self.members = members = len(recipe.lambdas)
        self.register_buffer("lambdas", torch.tensor(recipe.lambdas, dtype=torch.float32))
        self.encoders = encoders = members * recipe.branches
        self.point_layers = nn.Sequential(
            *(
                Dense(encoders, inputs, outputs, groups, shuffle=groups > 1 and next_groups > 1)
                for (inputs, outputs, groups), (_, _, next_groups) in pairwise(recipe.point_layers)
            )
        )
        self.pool = Pool(encoders, *recipe.point_layers[-1], paper=not recipe.transform)
        self.transform = nn.Sequential(
            *(
                Dense(encoders, inputs, outputs, relu=layer < len(recipe.transform))
                for layer, (inputs, outputs) in enumerate(
                    pairwise([recipe.widths[-1], *recipe.transform]), start=1
                )
            )
        )
        self.bottleneck = Bottleneck(members * recipe.channels, recipe.gain)
        widths = [recipe.channels, *recipe.classifier, classes]
        self.classifier = perceptron(members, widths, recipe.dropout)

    def latents(self, clouds: Tensor) -> Tensor:
        """[clouds, 3, points] to [members * channels, branches, clouds], before the gain."""
        if self.recipe.radius:
            clouds = torch.cat([clouds, clouds.square().sum(1, keepdim=True)], 1)
        values = self.transform(self.pool(self.point_layers(clouds.repeat(1, self.encoders, 1))))
        return (
            values.view(self.members, self.recipe.branches, -1, len(clouds))
            .transpose(1, 2)
            .flatten(0, 1)
        )

    def symbols(self, clouds: Tensor) -> Tensor:
        """The integers that are coded, as [members * channels, clouds]."""
        with torch.no_grad():
            return self.bottleneck.symbols(self.latents(clouds).mean(1))

    def loss(self, clouds: Tensor, labels: Tensor, done: float = 1.0) -> Tensor:
        """The members' losses, each divided by its lambda so that none drowns the others."""
        recipe = self.recipe
        rounding, latents = done >= recipe.rounding_from, self.latents(clouds)
        if rounding:
            latents = latents.mean(1, keepdim=True)
        values, bits = self.bottleneck(latents.flatten(1), rounding)
        logits = self.classifier(values[None])[0].unflatten(0, (self.members, -1))
        confusion = nn.functional.cross_entropy(
            logits,
            labels.repeat(self.members, latents.shape[1]),
            label_smoothing=recipe.label_smoothing,
        )
        rates = bits.unflatten(0, (self.members, -1)).sum(1).mean(1)
        weight = done / recipe.rate_warmup if done < recipe.rate_warmup else 1.0
        return confusion + weight * (rates / self.lambdas).mean()
