"""Random training batches, drawn on the training device."""

import numpy as np
import torch
from torch import Tensor

from osq.training.features.recipe import Recipe


class Batches:
    """Clouds of [N, P, 3], served as augmented samples of [batch, 3, recipe.points]."""

    def __init__(self, clouds: np.ndarray, labels: np.ndarray, recipe: Recipe, device: str) -> None:
        self.recipe = recipe
        self.clouds = torch.from_numpy(clouds).to(device).mT.contiguous()
        self.labels = torch.from_numpy(labels).to(device)
        weights = self.labels.bincount()[self.labels].double() ** -recipe.balance
        self._edges = (weights.cumsum(0) / weights.sum())[:-1]

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        recipe, device = self.recipe, self.clouds.device
        rows = torch.searchsorted(self._edges, torch.rand(count, device=device))
        clouds = self.clouds[rows]
        if recipe.stretch:
            factors = torch.empty(count, 3, 1, device=device)
            clouds *= factors.uniform_(-recipe.stretch, recipe.stretch).exp()
            clouds *= clouds.square().sum(1, keepdim=True).amax(2, True).clamp(min=1e-9).rsqrt()
        columns = torch.rand(clouds.shape[2], device=device).argsort()[: recipe.points]
        clouds = clouds.index_select(2, columns)
        if recipe.jitter:
            clouds += recipe.jitter * torch.randn_like(clouds)
        return clouds, self.labels[rows]
