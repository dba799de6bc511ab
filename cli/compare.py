"""osq compare"""

import json
from dataclasses import asdict

import click

from osq.io import storage
from osq.runtime.wording import blaming, plural
from osq_cli import options, terminal

peak_option = click.option(
    "--peak",
    type=click.FloatRange(0, 1e30, min_open=True),
    metavar="DISTANCE",
    help="The PSNR's peak. Default: the original's widest spacing, as in MPEG's pc_error.",
)


@click.command()
@click.argument("original", type=click.Path(), metavar="A")
@click.argument("other", type=click.Path(), metavar="B")
@peak_option
@click.option(
    "--voxel",
    type=options.Numbers(),
    default="0.2,0.2,0.1",
    show_default=True,
    metavar="SIZES",
    help="The voxels of the IoU.",
)
@click.option("--plot", metavar="PICTURE", help="Draw A, coloured by its distance to B.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@options.fields
@options.force
@options.jobs
def compare(
    original: str,
    other: str,
    peak: float | None,
    voxel: tuple[float, ...],
    plot: str | None,
    as_json: bool,
    fields: tuple[str, ...] | None,
    force: bool,
    jobs: int,
) -> None:
    """Measure how far the points of B lie from those of the original, A.

    Both may have any format, .osq included. Only positions are compared, in the files' units:
    `osq verify` checks everything else.
    """
    import numpy as np

    import osq
    from osq import formats
    from osq.evaluation import drawing, metrics

    if plot:
        format = drawing.picture_format(plot)
        storage.check_output(plot, force, [original, other])
    surfaces, format_of_a = [], formats.format_of(storage.name_of(original))
    for location in (original, other):
        like_a = formats.format_of(storage.name_of(location)) == format_of_a
        with blaming(location):
            cloud = osq.read(location, fields=fields if like_a else None)
            surfaces.append(metrics.Surface(cloud.xyz, jobs))
        if formats.is_geographic(cloud.source):
            terminal.warn(f"{location}: x and y are degrees, so its distances mix units")
    a, b = surfaces
    result = metrics.compare(a, b, peak, voxel)
    if plot:
        errors = np.linalg.norm(a.offsets_to(b), axis=1)
        title = f"{storage.name_of(original)} against {storage.name_of(other)}"
        with storage.output(plot, force) as path:
            drawing.draw_errors(a.points, errors, terminal.printable(title)).savefig(
                path, format=format
            )
    if plot == storage.PIPE:
        return
    if as_json:
        given = {"points_a": len(a), "points_b": len(b), "voxel": voxel}
        terminal.answer(json.dumps(asdict(result) | given, indent=2))
        return
    peak_is = "given" if peak else "A's widest spacing; --peak sets it"
    lines = {
        "A": plural(len(a), "finite point"),
        "B": plural(len(b), "finite point"),
        "Chamfer distance": f"{result.chamfer:.6g}",
        "point-to-point PSNR": _decibels(result.psnr_point),
        "point-to-plane PSNR": _decibels(result.psnr_plane),
        "peak": f"{result.peak:.6g} ({peak_is})",
        "IoU": f"{result.iou:.4f} (voxels of {terminal.steps(list(voxel))})",
        "largest error": f"{result.largest_error:.6g}",
    }
    terminal.answer("\n".join(f"{name:<21}{text}" for name, text in lines.items()))


def _decibels(psnr: float | None) -> str:
    return "infinite" if psnr is None else f"{psnr:.2f} dB"
