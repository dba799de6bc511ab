"""From labelled clouds and a recipe to model files."""

import dataclasses
import hashlib
from pathlib import Path

import numpy as np
import torch

from osq.errors import ModelError, OptionError
from osq.features.labelled import Labelled
from osq.features.model import Card, Model
from osq.features.scoring import score
from osq.features.shapes import sampled
from osq.io.storage import output
from osq.training.features.batches import Batches
from osq.training.features.card import card_text
from osq.training.features.export import export, set_card
from osq.training.features.layers import Dense
from osq.training.features.network import Codecs
from osq.training.features.picture import train_pictures
from osq.training.features.recipe import Recipe
from osq.training.loop import Report, fit

_PICTURE_TIME_SHARE = 0.12
_EVALUATION_BATCH = 64
#: The prior is counted on this many augmented draws for each training cloud.
_PRIOR_DRAWS = 2


def model_paths(recipe: Recipe, folder: Path) -> list[Path]:
    return [folder / f"{recipe.name}-{weight:g}.onnx" for weight in recipe.lambdas]


def train(
    data: Labelled,
    recipe: Recipe,
    folder: Path,
    *,
    seconds: float | None = None,
    device: str = "cpu",
    data_note: str = "",
    overwrite: bool = False,
    report: Report | None = None,
) -> list[Card]:
    """Writes a model and its card into `folder` for each of the recipe's lambdas.

    Training ends after the recipe's steps, or after `seconds`. An interrupted run goes on from
    its checkpoint in `folder`. `data_note` names the data and its terms in the cards.
    """
    if device == "cuda" and not torch.cuda.is_available():
        raise OptionError("this PyTorch has no CUDA device")
    training, validation = data.split(recipe.validation_share)
    folder.mkdir(parents=True, exist_ok=True)
    run = hashlib.sha256(repr((recipe, data.classes)).encode() + data.clouds[:, 0].tobytes())
    checkpoint = folder / f"{recipe.name}-{run.hexdigest()[:8]}.checkpoint"

    torch.manual_seed(recipe.seed)
    torch.backends.cuda.matmul.allow_tf32 = True
    codecs = Codecs(recipe, len(data.classes)).to(device)
    batches = Batches(training.clouds, training.labels, recipe, device)
    held_clouds = torch.from_numpy(sampled(validation.clouds, recipe.points)).to(device).mT
    held_labels = torch.from_numpy(validation.labels).to(device)
    picture_seconds = seconds and seconds * _PICTURE_TIME_SHARE * bool(recipe.picture_steps)
    steps_done = [0]

    def validation_loss() -> float:
        parts = zip(*(t.split(_EVALUATION_BATCH) for t in (held_clouds, held_labels)), strict=True)
        return float(sum(codecs.loss(c, labels) * len(c) for c, labels in parts)) / len(held_labels)

    def note_progress(step: int, loss: float) -> None:
        steps_done.append(step)
        if report:
            report(step, loss)

    loss = fit(
        codecs,
        [_optimiser(codecs)],
        lambda done: codecs.loss(*batches.draw(recipe.batch), done),
        validation_loss,
        steps=recipe.steps,
        seconds=seconds and seconds - (picture_seconds or 0),
        checkpoint=checkpoint,
        report=note_progress,
    )
    if not np.isfinite(loss):
        raise ModelError("training diverged: lower the recipe's learning_rate")
    pictures = None
    if recipe.picture_steps:
        pictures = train_pictures(codecs, batches, held_clouds, picture_seconds)
    draws = range(_PRIOR_DRAWS * len(training.labels) // _EVALUATION_BATCH + 1)
    symbols = torch.cat([codecs.symbols(batches.draw(_EVALUATION_BATCH)[0]) for _ in draws], 1)

    cards = []
    for member, path in enumerate(model_paths(recipe, folder)):
        card = Card(path.stem, data.classes, recipe.points, recipe.macs, bits=0, accuracy=0)
        own_symbols = symbols.chunk(codecs.members)[member].T.cpu().numpy()
        graph = export(codecs, pictures, member, own_symbols, card)
        model = Model(graph.SerializeToString())
        bits, accuracy = score(model, validation)
        model.card = dataclasses.replace(card, bits=round(bits, 2), accuracy=round(accuracy, 4))
        set_card(graph, model.card)
        counts = len(training.labels), len(validation.labels)
        text = card_text(model, recipe, recipe.lambdas[member], steps_done[-1], counts, data_note)
        for name, content in (
            (path, graph.SerializeToString()),
            (path.with_suffix(".md"), text.encode()),
        ):
            with output(name, overwrite) as partial:
                partial.write_bytes(content)
        cards.append(model.card)
    checkpoint.unlink()
    return cards


def _optimiser(codecs: Codecs) -> torch.optim.Optimizer:
    matrices = {layer.weight: None for layer in codecs.modules() if isinstance(layer, Dense)}
    others = [parameter for parameter in codecs.parameters() if parameter not in matrices]
    groups = [
        {"params": list(matrices), "weight_decay": codecs.recipe.weight_decay},
        {"params": others, "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, codecs.recipe.learning_rate, fused=True)
