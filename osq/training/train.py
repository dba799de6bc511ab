"""Fits or fine-tunes an octree model on a folder of scans."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from osq import formats, simulation
from osq.cloud import PointCloud
from osq.entropy.model import Model
from osq.errors import InputError, ModelError, OptionError
from osq.parallel import cores, in_order
from osq.training import loop
from osq.training.networks import Predictor, predictor_for
from osq.training.recipe import Recipe
from osq.training.samples import samples_of

SIMULATORS: dict[str, Callable[[int], PointCloud]] = {
    "simulated-sweeps": simulation.any_sweep,
    "simulated-rosettes": simulation.rosette,
    "simulated-surveys": simulation.survey,
    "simulated-depth-images": simulation.depth_image,
    "simulated-meshes": simulation.fused_surface,
}
# The share of a run after which weights and activations are rounded as in the integer network.
_ROUNDING_FROM = 0.8
_VALIDATION_BATCHES = 12
Dataset = dict[str, tuple[torch.Tensor, torch.Tensor]]


@dataclass(frozen=True)
class Split:
    training: list[Path]
    validation: list[Path]


def split_folder(folder: Path) -> Split:
    """Holds back every tenth file of each subfolder, and at least one file in all."""
    files = sorted(p for p in folder.rglob("*") if p.is_file() and formats.format_of(p.name))
    if len(files) < 2:
        raise InputError(
            f"{folder} has {len(files)} point clouds; training and validation need two"
        )
    by_folder = defaultdict(list)
    for file in files:
        by_folder[file.parent].append(file)
    held = [file for group in by_folder.values() for file in group[4::10]] or files[-1:]
    return Split([file for file in files if file not in held], held)


def train(
    split: Split,
    recipe: Recipe,
    start: Model | None = None,
    *,
    device: str = "cpu",
    seconds: float | None = None,
    checkpoint: Path | None = None,
    say: Callable[[str], None] = print,
) -> Model:
    """A model trained by `recipe`, from the weights of `start` if given."""
    if device == "cuda" and not torch.cuda.is_available():
        raise ModelError("PyTorch sees no GPU: install its CUDA build, or train with --device cpu")
    torch.set_flush_denormal(True)  # Vanishing gradients would otherwise slow a CPU a hundredfold.
    torch.manual_seed(recipe.seed)
    predictor = predictor_for(recipe)
    for name, mlp in predictor.mlps().items():
        if start is not None:
            mlp.load(start.networks[name])
    predictor.to(device)
    training = _dataset(_draws(split.training, recipe), recipe, device)
    held = split.validation[:24]
    validation = _dataset([*held] * -(-12 // len(held)), recipe, device)
    if not training or not validation:
        raise InputError("the scans are too small to train on: each needs 100 distinct points")
    counts = {kind: len(symbols) for kind, (_, symbols) in training.items()}
    say("nodes to train on: " + ", ".join(f"{n:,} ({kind})" for kind, n in counts.items()))

    def bits(kind: str, rows: torch.Tensor, symbols: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            rows = rows.to(torch.bfloat16 if device == "cuda" else torch.float32)
            return predictor.bits(kind, rows, symbols.long())

    def batch_loss(done: float) -> torch.Tensor:
        _round(predictor, start is not None or done >= _ROUNDING_FROM)
        losses = []
        for kind, (rows, symbols) in training.items():
            chosen = torch.randint(len(rows), (recipe.batch,), device=device)
            losses.append(bits(kind, rows[chosen], symbols[chosen]))
        return torch.stack(losses).mean()

    def validation_loss() -> float:
        _round(predictor, True)
        losses = []
        for kind, (rows, symbols) in validation.items():
            stride = -(-len(rows) // (_VALIDATION_BATCHES * recipe.batch))
            losses.append(float(bits(kind, rows[::stride], symbols[::stride])))
        return sum(losses) / len(losses)

    loop.fit(
        predictor,
        loop.optimisers_for(predictor, recipe.rate),
        batch_loss,
        validation_loss,
        steps=recipe.steps,
        seconds=seconds,
        checkpoint=checkpoint,
        report=lambda step, loss: say(f"step {step:,}: {loss:.4f} bits a node on validation"),
    )
    torch.set_flush_denormal(False)
    networks = {name: mlp.export() for name, mlp in predictor.mlps().items()}
    return Model.of(recipe.context, recipe.settings, networks)


def _round(predictor: Predictor, exact: bool) -> None:
    for mlp in predictor.mlps().values():
        mlp.exact = exact


def _draws(files: list[Path], recipe: Recipe) -> list[Path | str]:
    """The source of each tree: a file, or a simulator's name."""
    if not recipe.mix:
        return [files[i * len(files) // recipe.trees] for i in range(recipe.trees)]
    draws: list[Path | str] = []
    for name, share in recipe.mix.items():
        sources = [name] if name in SIMULATORS else [f for f in files if f.parent.name == name]
        if not sources:
            raise OptionError(f"the recipe draws on {name!r}: neither a subfolder nor a simulator")
        count = round(recipe.trees * share / sum(recipe.mix.values()))
        draws += [sources[i * len(sources) // count] for i in range(count)]
    return draws


def _dataset(sources: Iterable[Path | str], recipe: Recipe, device: str) -> Dataset:
    read = lru_cache(maxsize=cores())(formats.read)

    def tree(numbered: tuple[int, Path | str]) -> list[tuple[str, np.ndarray, np.ndarray]]:
        seed, source = numbered
        cloud = SIMULATORS[source](seed) if isinstance(source, str) else read(source)
        return samples_of(cloud, recipe, seed)

    parts = defaultdict(list)
    for samples in in_order(tree, enumerate(sources), cores()):
        for kind, rows, symbols in samples:
            parts[kind].append((torch.from_numpy(rows), torch.from_numpy(symbols)))
    dataset = {}
    for kind in list(parts):
        pieces = parts.pop(kind)
        count, width = sum(len(rows) for rows, _ in pieces), pieces[0][0].shape[1]
        rows, filled = torch.empty((count, width), dtype=torch.uint8, device=device), 0
        symbols = torch.cat([symbols for _, symbols in pieces]).to(device)
        for piece, _ in pieces:
            rows[filled : filled + len(piece)] = piece
            filled += len(piece)
        if count:
            dataset[kind] = rows, symbols
    return dataset
