"""The gain vector and the factorised entropy bottleneck of Balle et al. (2018)."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

_WIDTHS = (1, 3, 3, 3, 3, 1)
_INITIAL_SPREAD = 10.0
_LEAST_LIKELIHOOD = 1e-9


class Bottleneck(nn.Module):
    """Scales values of [channels, clouds], rounds them about their median, and prices them."""

    median: Tensor

    def __init__(self, channels: int, gain: float) -> None:
        super().__init__()
        self.constant_gain = gain
        self.gain = nn.Parameter(torch.ones(channels, 1))
        self.register_buffer("median", torch.zeros(channels, 1))
        shrink = _INITIAL_SPREAD ** (-1 / (len(_WIDTHS) - 1))
        self.matrices = nn.ParameterList(
            torch.full((channels, outputs, inputs), math.log(math.expm1(shrink / outputs)))
            for inputs, outputs in pairwise(_WIDTHS)
        )
        self.biases = nn.ParameterList(torch.rand(channels, n, 1) - 0.5 for n in _WIDTHS[1:])
        self.bends = nn.ParameterList(torch.zeros(channels, n, 1) for n in _WIDTHS[1:-1])

    def symbols(self, values: Tensor) -> Tensor:
        return (values * self.gain * self.constant_gain - self.median).round()

    def forward(self, values: Tensor, rounding: bool) -> tuple[Tensor, Tensor]:
        """What the classifier sees, and the estimated bits of each value."""
        scaled = values * (self.gain * self.constant_gain)
        noisy = scaled + (torch.rand_like(scaled) - 0.5)
        if not rounding:
            self.median.lerp_(scaled.detach().median(1, keepdim=True).values, 0.02)
            return noisy, self._bits(noisy)
        rounded = scaled + (self.symbols(values) + self.median - scaled).detach()
        return rounded, self._bits(noisy if self.training else rounded)

    def _bits(self, values: Tensor) -> Tensor:
        logits = torch.cat([values - 0.5, values + 0.5], 1)[:, None]
        for layer, (matrix, bias) in enumerate(zip(self.matrices, self.biases, strict=True)):
            logits = torch.baddbmm(bias, nn.functional.softplus(matrix), logits)
            if layer < len(self.bends):
                logits = torch.addcmul(logits, self.bends[layer].tanh(), logits.tanh())
        lower, upper = logits[:, 0].chunk(2, 1)
        # The difference is taken in the left tail, where the sigmoid keeps its precision.
        side = torch.where(lower + upper > 0, -1.0, 1.0)
        likelihood = ((side * upper).sigmoid() - (side * lower).sigmoid()).abs()
        return -(likelihood + _LEAST_LIKELIHOOD).log2()
