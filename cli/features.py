"""`osq features`: the classification codec. Commands import late, so that --help stays quick."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from osq.container import Reader
from osq.errors import OptionError
from osq.io import storage
from osq.runtime.extras import require
from osq_cli import options, terminal

if TYPE_CHECKING:
    from osq.features import Codes, Model

_own_model = click.option(
    "--model", metavar="PATH", help="The model's file or folder, if it does not come with osq."
)


@click.group()
def features() -> None:
    """Send objects as a few bits, and classify them from those. The points themselves are lost."""


@features.command()
@click.argument("shapes")
@click.option("-o", "--output", metavar="OUT", help="Default: beside SHAPES, ending in .osq.")
@click.option(
    "--model",
    metavar="NAME",
    default="full",
    help="full (the default), lite, micro, or what 'osq features train' wrote.",
)
@click.option(
    "--bits",
    type=float,
    metavar="N",
    help="Take the most accurate model whose mean rate is at most N bits per cloud.",
)
@click.option("--no-normalise", is_flag=True, help="The clouds are already in the unit ball.")
@click.option(
    "--critical-points",
    metavar="OUT",
    help="Also write the normalised points that alone give the same codes with --no-normalise.",
)
@options.force
@options.quiet
def encode(
    shapes: str,
    output: str | None,
    model: str,
    bits: float | None,
    no_normalise: bool,
    critical_points: str | None,
    force: bool,
    quiet: bool,
) -> None:
    """Code each object in SHAPES: a cloud, a folder of clouds, or a .npy of [N, P, 3].

    A folder is taken in the order of its sorted paths. Position, scale and number of points do
    not matter; orientation does.
    """
    from osq.features import api, summary
    from osq.features.shapes import cloud_files, write_clouds

    output = output or _beside(shapes, ".osq")
    if critical_points and storage.identity(critical_points) == storage.identity(output):
        raise OptionError("-o and --critical-points name the same file")
    with ExitStack() as stack:
        source = stack.enter_context(storage.local_copy(shapes))
        inputs = [*map(str, cloud_files(source)), shapes, model]
        target = stack.enter_context(storage.output(output, force, inputs))
        chosen = api.load_model(model, bits)
        if critical_points:
            path = stack.enter_context(storage.output(critical_points, force, inputs))
            write_clouds(path, api.critical_points(source, chosen, normalise=not no_normalise))
        data = api.encode(source, chosen, normalise=not no_normalise)
        target.write_bytes(data)
    facts = summary.describe(Reader(data))
    terminal.say(
        f"{output}: {len(data):,} bytes, {facts['bits_per_cloud']} bits per cloud, by "
        f"{chosen.card.name}. It holds what classification needs, and no points."
    )


@features.command()
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Add the top five, with probabilities.")
@_own_model
def classify(file: str, as_json: bool, model: str | None) -> None:
    """Print the class of each object in FILE, one per line, in input order."""
    codes = _read_codes(file, model)
    if as_json:
        tops = [[{"class": n, "probability": p} for n, p in top.items()] for top in codes.top()]
        click.echo(json.dumps([{"class": top[0]["class"], "top": top} for top in tops], indent=1))
    else:
        lines = (terminal.printable(name).replace("\n", "\\n") + "\n" for name in codes.classes())
        click.echo("".join(lines), nl=False)


@features.command()
@click.argument("file")
@click.option(
    "-o",
    "--output",
    metavar="OUT",
    help="A .npy of [N, P, 3], or one cloud in another format. Default: NAME.reconstructed.npy.",
)
@_own_model
@options.force
@options.quiet
def reconstruct(file: str, output: str | None, model: str | None, force: bool, quiet: bool) -> None:
    """Draw what each code in FILE holds: a typical shape for that code, not the original."""
    from osq.features.shapes import write_clouds

    output = output or _beside(file, ".reconstructed.npy")
    with storage.output(output, force, [file]) as path:
        pictures = _read_codes(file, model).pictures()
        write_clouds(path, list(pictures))
    terminal.say(f"{output}: {len(pictures):,} clouds of {pictures.shape[1]} points")


@features.command()
@click.argument("data", type=click.Path(path_type=Path))
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), required=True, help="The models' folder."
)
@click.option(
    "--recipe",
    metavar="NAME",
    default="micro",
    help="micro (the default), lite, full, full-ensemble, paper-SIZE, or a TOML file.",
)
@click.option(
    "--lambdas", type=options.Numbers(), help="One model for each. Larger ones spend more bits."
)
@click.option("--points", type=click.IntRange(min=1), help="Points that the encoder takes.")
@click.option("--steps", type=click.IntRange(min=1), help="Default: the recipe's.")
@click.option("--seconds", type=click.FloatRange(0, min_open=True), help="Stop sooner than that.")
@click.option("--data-note", default="", help="The data's name and terms, for the models' cards.")
@options.training_device
@options.jobs
@options.force
@options.quiet
def train(
    data: Path,
    output: Path,
    recipe: str,
    seconds: float | None,
    data_note: str,
    device: str,
    jobs: int,
    force: bool,
    quiet: bool,
    **changes: Any,
) -> None:
    """Train models on DATA: a folder with a subfolder of clouds for each class.

    DATA may also be a .npz of points [N, P, 3], labels [N] and class_names. A tenth of each class
    is held out to choose the checkpoint. Run the same command again to resume.
    """
    require("torch", "train").set_num_threads(jobs)
    from osq.features.labelled import read_labelled
    from osq.training.features import train as training
    from osq.training.features.recipe import load_recipe

    plan = load_recipe(recipe, **{name: value for name, value in changes.items() if value})
    for path in training.model_paths(plan, output):
        storage.check_output(path, force)
        storage.check_output(path.with_suffix(".md"), force)
    cards = training.train(
        read_labelled(data, plan.points),
        plan,
        output,
        seconds=seconds,
        device=device,
        data_note=data_note,
        overwrite=force,
        report=lambda step, loss: terminal.say(f"step {step:,}: validation loss {loss:.4f}"),
    )
    for card in cards:
        terminal.say(
            f"{output / card.name}.onnx: {card.bits:.1f} bits per cloud, "
            f"{card.accuracy:.1%} right on the held-out clouds"
        )


@features.command()
@click.argument("data", type=click.Path(path_type=Path))
@click.argument("models", nargs=-1)
@click.option(
    "--baseline",
    metavar="MODEL",
    multiple=True,
    help="Also compress the points with osq and Draco, then classify them with this model.",
)
@click.option(
    "--baseline-every",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Run that slow baseline on every Nth cloud only.",
)
@click.option("--plot", metavar="OUT", help="Draw the curves, as .png, .svg or .pdf.")
@options.force
def bench(
    data: Path,
    models: tuple[str, ...],
    baseline: tuple[str, ...],
    baseline_every: int,
    plot: str | None,
    force: bool,
) -> None:
    """Print, as JSON, the rate and accuracy of MODELS (by default the shipped ones) on DATA.

    DATA is labelled as for train. Each curve has a BD-rate in percent against every other one.
    """
    from osq.evaluation import classification
    from osq.evaluation.curves import bd_rate
    from osq.features.labelled import read_labelled
    from osq.features.shipped import SIZES, find_models

    if plot:
        if Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
            raise OptionError("--plot must end in .png, .svg or .pdf")
        storage.check_output(plot, force)
    codecs: dict[Path, list[Model]] = {}
    for name in models or SIZES:
        folder = Path(name) if Path(name).is_dir() else Path(name).parent
        codecs.setdefault(folder, []).extend(find_models(name))
    classifiers = [model for name in baseline for model in find_models(name)]
    clouds = read_labelled(data)
    curves: classification.Curves = {}
    for folder, own in codecs.items():
        for name, points in classification.codec_curves(clouds, own).items():
            curves[f"{name}, in {folder}" if name in curves else name] = points
    some = clouds.take(slice(None, None, baseline_every))
    curves |= classification.baseline_curves(some, classifiers)
    report = {
        name: {
            "points": [point._asdict() for point in points],
            "bd_rate": {other: bd_rate(points, curves[other]) for other in curves if other != name},
        }
        for name, points in curves.items()
    }
    click.echo(json.dumps(report, indent=1))
    if plot:
        with storage.output(plot, force) as path:
            classification.plot(curves, path)


def _read_codes(file: str, model: str | None) -> "Codes":
    from osq.features import decode

    with storage.open_blob(file) as blob:
        return decode(blob, model)


def _beside(source: str, ending: str) -> str:
    if source == storage.PIPE:
        return source
    if not storage.is_url(source) and Path(source).is_dir():
        return f"{Path(source).resolve()}{ending}"
    return storage.beside(source, Path(storage.name_of(source)).stem + ending)
