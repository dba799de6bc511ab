"""Pictures of clouds, without a browser or a GPU."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from osq.errors import OptionError
from osq.io import storage
from osq.runtime.extras import require

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PICTURE_FORMATS = ("png", "jpg", "jpeg", "pdf", "svg")
_WIDTH, _GUTTER, _ASPECT, _DPI = 1600, 8, 0.68, 100
_AZIMUTH, _ELEVATION = np.radians(-60), np.radians(32)
#: From the cloud towards whoever looks at it.
TOWARDS_EYE = np.append(
    np.cos(_ELEVATION) * np.array([np.cos(_AZIMUTH), np.sin(_AZIMUTH)]), np.sin(_ELEVATION)
)
_RIGHT = np.array([-np.sin(_AZIMUTH), np.cos(_AZIMUTH), 0])
#: Turns positions into how far they lie to the right, down and away from that eye.
CAMERA = np.column_stack([_RIGHT, np.cross(_RIGHT, TOWARDS_EYE), -TOWARDS_EYE])
_OUTLIERS = 2  # Percent, at each end.
_BACKGROUND = (20, 22, 28)
_LARGEST_DOT = 200
# In pixels: a line of text, a colour scale with its labels, and the room beside them.
_LINE, _SCALE_HEIGHT, _MARGIN = 30, 84, 40
_SWATCHES_PER_LINE, _LETTERS_PER_LINE = 5, 130
_ENOUGH_FOR_PERCENTILES = 50_000
WARNING_COLOUR = "#ffc53d"


def colour_table(codes: str) -> np.ndarray:
    """8-bit colours from text such as ``ff0000 00ff00``."""
    return np.frombuffer(bytes.fromhex(codes), np.uint8).reshape(-1, 3)


#: From blue to red, without any colour that is too dark for the background.
RAINBOW = colour_table("4858c8 4090ff 20c8d8 30f0a0 88ff50 c8f038 f8c838 ff8828 e84810 b82008")


class Scale(NamedTuple):
    """A legend whose colours run evenly through `stops`, from `low` to `high`."""

    title: str
    low: float
    high: float
    stops: np.ndarray = RAINBOW

    def colours(self, values: np.ndarray) -> np.ndarray:
        places = np.linspace(0, 255, len(self.stops))
        table = np.column_stack([np.interp(range(256), places, c) for c in self.stops.T])
        shares = np.nan_to_num((values - self.low) / (self.high - self.low or 1))
        return table.astype(np.uint8).take((255 * shares.clip(0, 1)).astype(np.intp), axis=0)

    def labels(self, count: int) -> list[str]:
        """For evenly spaced places, with the decimals that tell them apart."""
        decimals = np.clip(2 - np.floor(np.log10(self.high - self.low or 1)), 0, 9)
        return [f"{value:z,.{decimals:.0f}f}" for value in np.linspace(self.low, self.high, count)]


class Swatches(NamedTuple):
    """A legend that gives each name an 8-bit colour."""

    title: str
    colours: dict[str, np.ndarray]


Legend = Scale | Swatches


class Panel(NamedTuple):
    """Points with their 8-bit colours, each drawn at least `size` wide."""

    title: str
    xyz: np.ndarray
    colours: np.ndarray
    size: float = 0.0


def picture_format(location: storage.Location) -> str:
    """The format that a picture's name asks for. A pipe takes PNG."""
    name = storage.name_of(location)
    format = "png" if name == storage.PIPE else Path(name).suffix[1:].lower()
    if format not in _PICTURE_FORMATS:
        raise OptionError(f"{location}: a picture's name ends in .{', .'.join(_PICTURE_FORMATS)}")
    return format


def new_figure(width: float, height: float) -> "Figure":
    figure = require("matplotlib.figure", "bench").Figure
    return figure((width, height), _DPI, layout="constrained")


def bulk_of(values: np.ndarray) -> np.ndarray:
    """The lowest and the highest of each column, but for outliers."""
    if len(values) > _ENOUGH_FOR_PERCENTILES:
        rows = np.random.default_rng(0).integers(len(values), size=_ENOUGH_FOR_PERCENTILES)
        values = values[rows]
    least, low, high, most = np.percentile(values, [0, _OUTLIERS, 100 - _OUTLIERS, 100], axis=0)
    margin = (high - low) / 6
    return np.array([np.maximum(least, low - margin), np.minimum(most, high + margin)])


def draw_panels(
    panels: Sequence[Panel], legend: Legend, unit: str = "", warnings: Sequence[str] = ()
) -> "Figure":
    """The panels side by side, all from the viewpoint that suits the fullest.

    Below them stand the warnings, the legend and a ruler in `unit`.
    """
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows, width = -(-len(panels) // columns), _WIDTH // columns
    titles = [textwrap.wrap(panel.title, _LETTERS_PER_LINE // columns) for panel in panels]
    height, title = int(width * _ASPECT), _LINE * max(map(len, titles))
    lines = [line for w in warnings for line in textwrap.wrap(f"Warning: {w}", _LETTERS_PER_LINE)]
    footer = _height_of(legend) + _LINE * len(lines)
    figure = new_figure(_WIDTH / _DPI, (rows * (height + title) + footer) / _DPI)
    figure.set(layout_engine="none", facecolor=np.divide(_BACKGROUND, 255))
    fullest = max(panels, key=lambda panel: len(panel.xyz))
    low, high = bulk_of(fullest.xyz @ CAMERA)
    pixel = 1.05 * max((high - low)[0] / width, (high - low)[1] / height, fullest.size / 100) or 1
    for number, panel in enumerate(panels):
        left = number % columns * width
        bottom = footer + (rows - 1 - number // columns) * (height + title)
        on_screen = (panel.xyz @ CAMERA - (low + high) / 2) / pixel + (width / 2, height / 2, 0)
        image = _rasterised(on_screen, panel.colours, panel.size / pixel, (height, width))
        figure.figimage(image[:, _GUTTER:-_GUTTER], left + _GUTTER, bottom, zorder=-1)
        _write(figure, left + width / 2, bottom + height + title, titles[number], ha="center")
    _write(figure, _MARGIN, footer, lines, WARNING_COLOUR, weight="bold")
    _draw_legend(figure, legend)
    _draw_ruler(figure, _height_of(legend), pixel, unit)
    return figure


def draw_errors(xyz: np.ndarray, errors: np.ndarray, title: str) -> "Figure":
    """A cloud coloured by each point's error."""
    scale = Scale("Distance to the other cloud", 0, float(errors.max()) or 1.0)
    return draw_panels([Panel(title, xyz, scale.colours(errors))], scale)


def _height_of(legend: Legend) -> int:
    lines = -(-len(legend.colours) // _SWATCHES_PER_LINE) if isinstance(legend, Swatches) else 0
    return max(_SCALE_HEIGHT, _LINE * (lines + 1) + _GUTTER)


def _draw_legend(figure: "Figure", legend: Legend) -> None:
    top = _height_of(legend) - _LINE
    _write(figure, _MARGIN, top + _LINE, [legend.title], weight="bold")
    if isinstance(legend, Scale):
        length = _WIDTH // 3
        bar = legend.colours(np.linspace(legend.low, legend.high, length))
        figure.figimage(np.tile(bar, (_LINE // 2, 1, 1)), _MARGIN, top - _LINE // 2 - 4)
        for place, label in zip(np.linspace(0, length, 5), legend.labels(5), strict=True):
            _write(figure, _MARGIN + place, top - _LINE // 2 - 2, [label], ha="center")
        return
    for number, (name, colour) in enumerate(legend.colours.items()):
        line, place = divmod(number, _SWATCHES_PER_LINE)
        left = _MARGIN + place * (_WIDTH - _MARGIN) // _SWATCHES_PER_LINE
        figure.figimage(np.tile(colour, (18, 18, 1)), left, top - _LINE * (line + 1) + 4)
        _write(figure, left + _LINE, top - _LINE * line, [name])


def _draw_ruler(figure: "Figure", top: int, pixel: float, unit: str) -> None:
    """A round length of up to an eighth of the width. It holds from left to right."""
    most = pixel * _WIDTH / 8
    power = 10 ** np.floor(np.log10(most))
    length = max((factor for factor in (2, 5) if factor * power <= most), default=1) * power
    pixels = round(length / pixel)
    figure.figimage(np.full((3, pixels, 3), 255, np.uint8), _WIDTH - _MARGIN - pixels, top - 16)
    _write(figure, _WIDTH - _MARGIN - pixels - 10, top, [f"{length:g} {unit}"], ha="right")


def _write(
    figure: "Figure",
    x: float,
    top: float,
    lines: Sequence[str],
    colour: str = "white",
    **style: Any,
) -> None:
    """Lines of plain text, from a place in pixels downwards."""
    for number, line in enumerate(lines, 1):
        across, up = np.divide((x, top - _LINE * number + 7), figure.bbox.size)
        figure.text(across, up, line, size=13, parse_math=False, color=colour, **style)


def _rasterised(
    on_screen: np.ndarray, colours: np.ndarray, size: float, shape: tuple[int, int]
) -> np.ndarray:
    """Square dots, the nearest on top, darkened where they lie behind an edge."""
    x, y, depth = on_screen.T
    seen = np.flatnonzero((x >= 0) & (x < shape[1]) & (y >= 0) & (y < shape[0]))
    seen = seen[np.argsort(depth[seen])]
    # Each pixel holds the rank of its nearest point; the last rank is the background.
    ranks = np.full(shape, len(seen))
    np.minimum.at(ranks, (y[seen].astype(int), x[seen].astype(int)), np.arange(len(seen)))
    gap = np.sqrt(ranks.size / max(len(seen), 1)) / 1.5
    dot = int(min(np.ceil(max(size, min(gap, 4))), _LARGEST_DOT))
    for axis in (0, 1):
        spread = np.pad(ranks, [(dot // 2, (dot - 1) // 2), (0, 0)][:: 1 - 2 * axis], mode="edge")
        ranks = np.lib.stride_tricks.sliding_window_view(spread, dot, axis).min(axis=-1)
    depths = np.append(depth[seen], np.inf)[ranks]
    with np.errstate(invalid="ignore"):
        behind = depths - np.minimum(np.roll(depths, 1, 1), np.roll(depths, -1, 0))
    light = np.where(np.isfinite(behind), 1 - np.clip(behind / (8 * dot + 30), 0, 0.45), 1)
    return (np.vstack([colours[seen], _BACKGROUND])[ranks] * light[..., None]).astype(np.uint8)
