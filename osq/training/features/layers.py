"""Layers that hold several independent networks, one for each lambda, to share a step's overhead.

Values are [batch, members * channels, length]: points along the last axis before the maximum,
and clouds along it, in a batch of one, after.
"""

from itertools import pairwise
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

#: One member's layer as `inputs @ matrix + bias`.
Affine = tuple[np.ndarray, np.ndarray]
_CACHED_SCORES = 1 << 18


def member_values(values: Tensor, member: int, members: int) -> np.ndarray:
    return values.detach().chunk(members)[member].cpu().double().numpy()


class Dense(nn.Module):
    """A linear map, with batch norm and ReLU unless they are turned off."""

    def __init__(
        self,
        members: int,
        inputs: int,
        outputs: int,
        groups: int = 1,
        *,
        norm: bool = True,
        relu: bool = True,
        shuffle: bool = False,
    ) -> None:
        super().__init__()
        self.members, self.groups, self.relu, self.shuffle = members, groups, relu, shuffle
        weight = torch.empty(members * groups, outputs // groups, inputs // groups)
        self.weight = nn.Parameter(weight.uniform_(-1, 1) * (inputs // groups) ** -0.5)
        self.norm = nn.BatchNorm1d(members * outputs) if norm else None
        self.bias = None if norm else nn.Parameter(torch.zeros(members * outputs, 1))

    def forward(self, values: Tensor) -> Tensor:
        values = self.weight @ values.unflatten(1, (len(self.weight), -1))
        if self.shuffle:
            values = values.unflatten(1, (self.members, self.groups)).transpose(2, 3)
        values = values.flatten(1, -2)
        values = self.norm(values) if self.norm else values + cast(Tensor, self.bias)
        return values.relu() if self.relu else values

    def matrix(self, member: int) -> np.ndarray:
        """The linear map alone, its groups written out as one block-diagonal matrix."""
        blocks = torch.from_numpy(member_values(self.weight, member, self.members))
        matrix = torch.block_diag(*blocks)
        if self.shuffle:
            matrix = matrix.unflatten(0, (self.groups, -1)).transpose(0, 1).flatten(0, 1)
        return matrix.T.numpy()

    def scale_and_bias(self, member: int) -> tuple[np.ndarray, np.ndarray]:
        """What follows the linear map, outside training."""
        if self.norm is None:
            assert self.bias is not None
            scale, bias = torch.ones_like(self.bias[:, 0]), self.bias[:, 0]
        else:
            assert self.norm.running_mean is not None and self.norm.running_var is not None
            scale = self.norm.weight * (self.norm.running_var + self.norm.eps).rsqrt()
            bias = self.norm.bias - self.norm.running_mean * scale
        return member_values(scale, member, self.members), member_values(bias, member, self.members)

    def folded(self, member: int) -> Affine:
        scale, bias = self.scale_and_bias(member)
        return self.matrix(member) * scale, bias


class Pool(Dense):
    """The last layer of the points, and the maximum over them.

    Only each channel's winning point has a gradient, so only that one is computed with autograd.
    With `paper`, batch norm has the statistics of all points and a ReLU follows, as if both came
    before the maximum. Otherwise it standardises the maxima, for the layers that come next.
    """

    def __init__(self, members: int, inputs: int, outputs: int, groups: int, paper: bool) -> None:
        super().__init__(members, inputs, outputs, groups, relu=paper)

    def forward(self, values: Tensor) -> Tensor:
        assert self.norm is not None
        values = values.unflatten(1, (len(self.weight), -1))
        winners = self._winners(values.detach())
        critical = values.gather(3, winners[:, :, None].expand(-1, -1, values.shape[2], -1))
        maxima = (critical * self.weight.mT).sum(2).flatten(1)
        maxima = self._norm_of_points(maxima, values) if self.relu else self.norm(maxima)
        return (maxima.relu() if self.relu else maxima).T[None].contiguous()

    def _winners(self, values: Tensor) -> Tensor:
        weight = self.weight.detach()
        if values.is_cuda:
            return (weight @ values).argmax(3)
        # On a CPU, NumPy's argmax on pieces that stay in cache is several times faster.
        pieces = values.split(max(1, _CACHED_SCORES // (weight[..., 0].numel() * values.shape[3])))
        return torch.from_numpy(np.concatenate([(weight @ p).numpy().argmax(3) for p in pieces]))

    def _norm_of_points(self, maxima: Tensor, inputs: Tensor) -> Tensor:
        norm = self.norm
        assert norm and norm.running_mean is not None and norm.running_var is not None
        if not self.training:
            return norm(maxima)
        # A linear map's mean and variance follow from those of its far narrower input.
        centre = inputs.mean((0, 3))[..., None]
        offsets = inputs - centre
        covariance = (offsets @ offsets.mT).mean(0) / inputs.shape[3]
        mean = (self.weight @ centre).flatten()
        variance = (self.weight @ covariance * self.weight).sum(2).flatten().clamp(min=0)
        norm.running_mean.lerp_(mean.detach(), 0.1)
        norm.running_var.lerp_(variance.detach(), 0.1)
        return (maxima - mean) * (variance + norm.eps).rsqrt() * norm.weight + norm.bias


def perceptron(members: int, widths: list[int], dropout: float = 0.0) -> nn.Sequential:
    """Hidden layers, dropout, and a plain linear map to the last width."""
    hidden = [Dense(members, inputs, outputs) for inputs, outputs in pairwise(widths[:-1])]
    last = Dense(members, widths[-2], widths[-1], norm=False, relu=False)
    return nn.Sequential(*hidden, nn.Dropout(dropout), last)
