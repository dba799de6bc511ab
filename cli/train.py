"""osq train: fit or fine-tune a model on your own scans."""

from dataclasses import replace
from pathlib import Path

import click

from osq.io.storage import output
from osq.runtime.extras import require
from osq_cli import options, terminal


@click.command()
@click.argument("scans", type=click.Path(exists=True, path_type=Path))
@click.option("-o", "--output", "target", default="model.onnx", show_default=True, metavar="PATH")
@click.option(
    "--model",
    default="default",
    show_default=True,
    metavar="NAME",
    help="The model to fine-tune and to compare with: a shipped one, or a path.",
)
@click.option(
    "--recipe",
    metavar="NAME",
    help="Train from scratch, by a shipped model's recipe or a TOML file.",
)
@click.option("--steps", type=click.IntRange(min=1), help="Steps of the optimiser.")
@click.option("--batch", type=click.IntRange(min=1), help="Nodes per step, for each network.")
@click.option("--trees", type=click.IntRange(min=1), help="Trees to sample, at most.")
@click.option(
    "--minutes",
    type=click.FloatRange(min=0, min_open=True),
    help="Fit the schedule into this time, if the steps would take longer.",
)
@click.option(
    "--step",
    "cell",
    type=click.FloatRange(min=0, min_open=True),
    help="The cell size at which to report the gain. Default: a quarter of the points' spacing.",
)
@options.training_device
@options.jobs
@options.force
@options.quiet
def train(
    scans: Path,
    target: str,
    model: str,
    recipe: str | None,
    minutes: float | None,
    cell: float | None,
    device: str,
    jobs: int,
    force: bool,
    quiet: bool,
    **overrides: int | None,
) -> None:
    """Fine-tune a model on SCANS, a folder or a recording, or train one from scratch.

    A tenth of the scans is held back for validation. An interrupted run goes on from its
    checkpoint, OUTPUT.checkpoint, when you repeat the command.
    """
    require("torch", "train")
    from osq.entropy.catalogue import load_model
    from osq.training import recipe as recipes
    from osq.training import train as training
    from osq.training.gain import coded_bytes
    from osq.training.scans import split_scans

    baseline = load_model(model)
    split = click.get_current_context().with_resource(split_scans(scans))
    plan = recipes.load_recipe(recipe) if recipe else recipes.for_fine_tuning(baseline)
    plan = replace(plan, **{name: value for name, value in overrides.items() if value})  # type: ignore[arg-type]
    checkpoint = Path(f"{target}.checkpoint")
    terminal.say(f"training on {len(split.training)} files, validating on {len(split.validation)}")
    if checkpoint.exists():
        terminal.say(f"going on from {checkpoint}")
    inputs = [str(p) for p in (model, recipe, scans, *split.training, *split.validation) if p]
    with (
        output(target, force, inputs) as path,
        terminal.Progress("training") as progress,
    ):
        trained = training.train(
            split,
            plan,
            None if recipe else baseline,
            device=device,
            seconds=minutes and 60 * minutes,
            checkpoint=checkpoint,
            jobs=jobs,
            say=terminal.say,
            progress=progress,
        )
        Path(path).write_bytes(trained.to_onnx())
    checkpoint.unlink()
    before, after = coded_bytes(split.validation, [model, target], cell)
    change = (after - before) / max(before, 1)
    terminal.say(
        f"{target}: model {trained.hash.hex()}. Geometry of the validation files: {after:,} bytes, "
        f"against {before:,} with {baseline.name} ({change:+.1%}). Embedded, the model "
        f"adds up to {len(trained.to_bytes()):,} bytes to each file: see --no-embed-model."
    )
