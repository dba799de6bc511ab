"""An MLP that trains in floats, then with the integer network's rounding, and exports to it."""

from typing import cast

import numpy as np
import torch
from torch import nn

from osq.entropy.network import MAX_SHIFT, MAX_WEIGHT, Layer, Network

# The bytes that stand for 1.0 between layers, and in a logit.
_HIDDEN_UNIT, LOGIT_UNIT = 32, 16
_MOST_BIAS = 1 << 21


def _rounded(values: torch.Tensor) -> torch.Tensor:
    return values + (values.round() - values).detach()


class QuantisedMlp(nn.Module):
    """Takes bytes held in floats, and returns bytes less `output_zero`."""

    def __init__(
        self, widths: list[int], input_zero: int = 128, output_zero: int = 128, logits: bool = True
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(map(nn.Linear, widths[:-1], widths[1:]))
        hidden = len(widths) - 2
        self._zeros = [input_zero, *[0] * hidden, output_zero]
        self._units = [*[_HIDDEN_UNIT] * (hidden + 1), LOGIT_UNIT if logits else _HIDDEN_UNIT]
        #: Whether weights and activations are rounded as they will be after export.
        self.exact = False

    def _in_bytes(self, i: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Layer i from bytes less their zero to bytes less their zero."""
        layer = cast(nn.Linear, self.layers[i])
        return layer.weight * (self._units[i + 1] / self._units[i]), layer.bias * self._units[i + 1]

    @staticmethod
    def _shift(weights: torch.Tensor) -> torch.Tensor:
        # Clipping the largest weight a little is worth a bit more for all the others.
        largest = weights.detach().abs().amax(dim=1) / 1.15 + 1e-9
        return torch.log2(MAX_WEIGHT / largest).floor().clamp(0, MAX_SHIFT - 10)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        values = rows - self._zeros[0]
        for i in range(len(self.layers)):
            weights, bias = self._in_bytes(i)
            if self.exact:
                factor = torch.exp2(self._shift(weights))[:, None]
                weights = _rounded(weights * factor).clamp(-MAX_WEIGHT, MAX_WEIGHT) / factor
            values = nn.functional.linear(values, weights, bias)
            low, high = -self._zeros[i + 1], 255 - self._zeros[i + 1]
            if i + 1 < len(self.layers):
                values = nn.functional.hardtanh(values, low, high)
            else:  # An output at its limit must still be pulled back when it is wrong.
                values = values + (values.clamp(low, high) - values).detach() * 0.98
            if self.exact:
                values = _rounded(values)
        return values

    @torch.no_grad()
    def export(self) -> Network:
        layers = []
        for i in range(len(self.layers)):
            weights, bias = (part.double().cpu() for part in self._in_bytes(i))
            shift = self._shift(weights)
            whole = (weights * torch.exp2(shift)[:, None]).round().clamp(-MAX_WEIGHT, MAX_WEIGHT)
            bias = ((bias + self._zeros[i + 1]) * torch.exp2(shift)).round()
            bias = bias.clamp(-_MOST_BIAS, _MOST_BIAS) - self._zeros[i] * whole.sum(dim=1)
            arrays = (whole.T.contiguous(), np.int8), (bias, np.int32), (shift, np.uint8)
            layers.append(Layer(*(values.numpy().astype(kind) for values, kind in arrays)))
        return tuple(layers)

    @torch.no_grad()
    def load(self, network: Network) -> None:
        """The inverse of `export`."""
        for i, source in enumerate(network):
            layer = cast(nn.Linear, self.layers[i])
            weights = source.weights.astype(np.float64) * source.scale
            bias = source.bias * source.scale + self._zeros[i] * weights.sum(axis=0)
            layer.weight.copy_(torch.tensor(weights.T * self._units[i] / self._units[i + 1]))
            layer.bias.copy_(torch.tensor((bias - self._zeros[i + 1]) / self._units[i + 1]))
