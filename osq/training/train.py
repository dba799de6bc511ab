"""Fits or fine-tunes an octree model on a folder of scans."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from osq.entropy.model import Model
from osq.errors import InputError, ModelError, OptionError
from osq.training import loop
from osq.training.networks import Predictor, predictor_for
from osq.training.pool import Pool
from osq.training.recipe import Recipe
from osq.training.samples import SIMULATORS, Source
from osq.training.scans import Split

# The share of a run after which weights and activations are rounded as in the integer network.
_ROUNDING_FROM = 0.85
_VALIDATION_TREES, _VALIDATION_BATCHES = 36, 12
# Training starts on this many trees; the rest arrive evenly while it runs.
_FIRST_TREES = 40


def train(
    split: Split,
    recipe: Recipe,
    start: Model | None = None,
    *,
    device: str = "cpu",
    jobs: int = 1,
    seconds: float | None = None,
    checkpoint: Path | None = None,
    say: Callable[[str], None] = print,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Model:
    """A model trained by `recipe`, from the weights of `start` if given.

    `jobs` cores make the samples; on the CPU, half of them train instead.
    """
    if device == "cuda" and not torch.cuda.is_available():
        raise ModelError("PyTorch sees no GPU: install its CUDA build, or train with --device cpu")
    if device == "cpu":  # PyTorch's threads crawl when they have to share their cores.
        torch.set_num_threads(max(jobs // 2, 1))
        jobs -= jobs // 2
    # Three times as fast as float32 where the processor has it, and far slower where it has not.
    has_bfloat16 = device == "cuda" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    torch.manual_seed(recipe.seed)
    predictor = predictor_for(recipe)
    for name, mlp in predictor.mlps().items():
        if start is not None:
            mlp.load(start.networks[name])
    predictor.to(device)
    held = replace(recipe, trees=min(_VALIDATION_TREES, recipe.trees), mix={})
    held = replace(held, nodes_a_level=2000, gigabytes=0.5)
    with Pool(_draws(split.validation, held), held, device, jobs) as validation:
        validation.fill(held.trees, progress)

    def bits(kind: str, samples: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=has_bfloat16):
            rows = samples[:, :-1].to(torch.bfloat16 if has_bfloat16 else torch.float32)
            return predictor.bits(kind, rows, samples[:, -1].long())

    def batch_loss(done: float) -> torch.Tensor:
        due = _FIRST_TREES + round(done * max(recipe.trees - _FIRST_TREES, 0))
        if not training.seen:
            training.start_at(due - _FIRST_TREES)
            training.fill(due, progress)
        if not training.seen or not validation.seen:
            raise InputError("the scans are too small to train on: each needs 100 distinct points")
        training.fill(due, wait=seconds is None)
        progress(round(100 * done), 100)
        _round(predictor, start is not None or done >= _ROUNDING_FROM)
        losses = []
        for kind in training.seen:
            samples = training.samples(kind)
            chosen = torch.randint(len(samples), (recipe.batch,), device=device)
            losses.append(bits(kind, samples.index_select(0, chosen)))
        return torch.stack(losses).mean()

    def validation_loss() -> float:
        _round(predictor, True)
        losses = {}
        for kind in validation.seen:
            samples = validation.samples(kind)
            stride = -(-len(samples) // (_VALIDATION_BATCHES * recipe.batch))
            losses[kind] = float(bits(kind, samples[::stride]))
        scores[:] = [f"{loss:.4f} ({kind})" for kind, loss in sorted(losses.items())]
        return sum(losses.values()) / len(losses)

    def report(step: int, _: float) -> None:
        nodes = sum(training.seen.values())
        say(f"step {step:,}, {nodes:,} nodes sampled. Validation, bits/node: {', '.join(scores)}")

    scores: list[str] = []
    with Pool(_draws(split.training, recipe), recipe, device, jobs) as training:
        loop.fit(
            predictor,
            loop.optimisers_for(predictor, recipe.rate),
            batch_loss,
            validation_loss,
            steps=recipe.steps,
            seconds=seconds,
            checkpoint=checkpoint,
            report=report,
        )
    networks = {name: mlp.export() for name, mlp in predictor.mlps().items()}
    return Model.of(recipe.context, recipe.settings, networks)


def _round(predictor: Predictor, exact: bool) -> None:
    for mlp in predictor.mlps().values():
        mlp.exact = exact


def _draws(files: list[Path], recipe: Recipe) -> list[Source]:
    """The source of each tree, in random order."""
    draws: list[Source] = []
    for name, share in (recipe.mix or {"": 1}).items():
        listed = [file for file in files if name in ("", file.parent.name)]
        sources: list[Source] = [name] if name in SIMULATORS else [*listed]
        if not sources:
            raise OptionError(f"the recipe draws on {name!r}: neither a subfolder nor a simulator")
        count = round(recipe.trees * share / (sum(recipe.mix.values()) or 1))
        draws += [sources[i * len(sources) // count] for i in range(count)]
    return [draws[i] for i in np.random.default_rng(recipe.seed).permutation(len(draws))]
