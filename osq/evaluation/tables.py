"""Results as Markdown tables that also read well in a terminal."""

import re
from collections.abc import Iterable, Sequence

from osq.evaluation.metrics import Comparison

ERROR_TITLES = ("Chamfer", "point PSNR", "plane PSNR", "IoU", "largest error", "peak")
# An underscore between two letters or digits is no markup.
_MARKUP = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")


def cell(value: float | None, spec: str) -> str:
    return "" if value is None else format(value, spec)


def error_cells(errors: Comparison) -> list[str]:
    psnrs = [cell(psnr, ".2f") or "inf" for psnr in (errors.psnr_point, errors.psnr_plane)]
    distances = [f"{distance:.4g}" for distance in (errors.largest_error, errors.peak)]
    return [f"{errors.chamfer:.4g}", *psnrs, f"{errors.iou:.4f}", *distances]


def table(header: Sequence[str], rows: Iterable[Sequence[str]], names: int = 1) -> str:
    """The first `names` columns hold words, the others numbers. Empty columns are left out."""
    lines = [[escaped(text) for text in row] for row in (header, *rows)]
    columns = []
    for number, (title, *texts) in enumerate(zip(*lines, strict=True)):
        if any(texts):
            width, is_name = max(map(len, [title, *texts, "--"])), number < names
            align = str.ljust if is_name else str.rjust
            rule = "-" * (width - 1) + ("-" if is_name else ":")
            columns.append([align(text, width) for text in (title, rule, *texts)])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def escaped(text: str) -> str:
    """A name as Markdown that shows just that name."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.splitlines()))
