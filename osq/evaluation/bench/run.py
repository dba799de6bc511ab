"""Runs every codec on one file at every setting."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import osq
from osq import formats
from osq.cloud import PointCloud
from osq.evaluation.bench import peers, probes
from osq.evaluation.bench.case import Case, Codec, Osq, RoundTripError, UnsuitableError
from osq.evaluation.metrics import Comparison, Surface, compare
from osq.io import scratch

#: The peers by their flags, in the order in which each is preferred as the yardstick.
PEERS = {
    "gpcc": "G-PCC", "draco": "Draco", "laz": "LAZ", "mcap": "MCAP", "cloudini": "Cloudini",
    "zstd": "zstd",
}  # fmt: skip
_LOSSLESS_PEERS = ("laz", "zstd")


@dataclass(frozen=True)
class Plan:
    """A step of None is the lossless setting. With no `repeats`, nothing is timed."""

    steps: tuple[float | None, ...]
    models: tuple[str, ...]
    peers: tuple[str, ...]
    tmc3: Path | None = None
    repeats: int = 3
    errors: bool = True
    profile: bool = False
    peak: float | None = None
    threads: int = 1
    of_recordings: bool = False


@dataclass
class Row:
    """One codec on one file. Without `bytes`, `skipped` or `failed` says why."""

    file: str
    points: int
    step: float | None
    codec: str
    bytes: int | None = None
    encode_seconds: float | None = None
    decode_seconds: float | None = None
    peak_memory: int | None = None
    errors: Comparison | None = None
    sections: dict[str, int] = field(default_factory=dict)
    fields: dict[str, int] = field(default_factory=dict)
    profile: dict[str, probes.Split] = field(default_factory=dict)
    skipped: str | None = None
    failed: str | None = None


def usual_steps(cloud: PointCloud) -> tuple[float, ...]:
    """Four steps, each a quarter of the last, from a few times the spacing of the points down."""
    spacing = median(Surface(cloud.xyz[:200_000]).spacings.tolist())
    power = round(math.log(spacing / 0.001, 4))
    return tuple(0.001 * 4.0 ** (power - quarters) for quarters in range(-1, 3))


def measure(name: str, path: Path, cloud: PointCloud, plan: Plan, memory: bool) -> Iterator[Row]:
    """The rows of a cloud that was read from `path`."""
    is_laz = formats.format_of(path) in ("laz", "copc.laz")
    original = Surface(cloud.xyz, plan.threads)
    for step in plan.steps:
        if step and formats.is_geographic(cloud.source):
            yield Row(name, len(cloud), step, "geometry", skipped="x and y are degrees")
            continue
        case, errors = Case(cloud, step, path.stat().st_size * is_laz), None
        with scratch.folder() as folder:
            makers = _contenders(case, plan, folder)
            rows = [Row(name, len(cloud), step, codec) for codec in makers]
            pairs = [(row, c) for row in rows if (c := sized(row, makers[row.codec], case))]
            time_all(pairs, plan.repeats)
            if step and plan.errors:
                errors = compare(original, Surface(case.centres(), plan.threads), plan.peak)
            for row, codec in pairs:
                row.errors = errors
                if memory:
                    row.peak_memory = probes.peak_memory(codec)
                if plan.profile and isinstance(codec, Osq):
                    row.profile = probes.time_split(replace(codec, threads=1), plan.repeats or 1)
        yield from rows


def _contenders(case: Case, plan: Plan, folder: Path) -> dict[str, Callable[[], list[Codec]]]:
    def ours(model: str) -> list[Codec]:
        return [Osq(case.cloud, case.step, model, plan.threads)]

    theirs = {
        "gpcc": lambda: peers.gpcc(case, folder, plan.tmc3 or Path("tmc3")),
        "draco": lambda: peers.draco(case),
        "laz": lambda: peers.laz(case, folder),
        "zstd": lambda: peers.zstd(case),
    }
    able = [
        p for p in PEERS if p in plan.peers and p in theirs and (case.step or p in _LOSSLESS_PEERS)
    ]
    return {f"osq {m}": partial(ours, m) for m in plan.models} | {PEERS[p]: theirs[p] for p in able}


def sized(row: Row, make: Callable[[], list[Codec]], case: Any) -> Codec | None:
    """Fills in the smallest size among a codec's variants. The first of them is the one to time."""
    try:
        variants = make()
        files = [codec.checked(case)[0] for codec in variants]
    except UnsuitableError as error:
        row.skipped = str(error)
        return None
    except RoundTripError as error:
        row.failed = str(error)
        return None
    row.bytes = min(codec.size(data) for codec, data in zip(variants, files, strict=True))
    if isinstance(variants[0], Osq):
        with osq.open(files[0]) as file:
            row.sections, row.fields = file.info["sections"], file.info["fields"]
    return variants[0]


def time_all(pairs: list[tuple[Row, Codec]], repeats: int) -> None:
    """The codecs take turns, so that a busy moment slows them all alike."""
    rounds = [[_seconds(codec) for _, codec in pairs] for _ in range(repeats)]
    for (row, _), seconds in zip(pairs, zip(*rounds, strict=True), strict=False):
        row.encode_seconds, row.decode_seconds = map(median, zip(*seconds, strict=True))


def _seconds(codec: Codec) -> tuple[float, float]:
    start = time.perf_counter()
    data = codec.encode()
    middle = time.perf_counter()
    codec.decode(data)
    return middle - start, time.perf_counter() - middle
