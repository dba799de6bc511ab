"""Fuzzes E57, PTX, JPEG and their bundle: any bytes give a result or an osq error.

A source that is accepted must come back byte for byte. The first byte picks the target. Checksums
are taken as right, and zstd frames are stored plain, so that mutations reach what is behind them.

NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=CACHE python tests/fuzz/scans_bytes.py CORPUS \
    -max_total_time=900 -rss_limit_mb=2000 -timeout=120
"""

import io
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from unittest.mock import ANY

import atheris
import uncompiled

sys.path.append(str(Path(__file__).parents[2]))
from tests.bundle import scan_files

with uncompiled.instrument_imports():
    from osq.bundle import packing

    packing.pack = lambda data, *_, **__: data
    packing.unpack = lambda data, *_, **__: data

    import osq
    from osq import formats
    from osq.bundle import reader
    from osq.bundle.content import Decode, Encode
    from osq.bundle.contents.scans import CONTENT
    from osq.bundle.scans import encoding, photographs, stored  # noqa: F401
    from osq.codec.options import Options
    from osq.container import Reader
    from osq.container import reader as envelope
    from osq.formats.scans import format as scan_format  # noqa: F401
    from osq.formats.scans.pages import PAGE, PAYLOAD, Paginator
    from osq.io import scratch
    from osq.runtime.work import Work

WORK = Work(1)
E57, PTX, JPEG, BLOCKS, BUNDLE, SALVAGE = TARGETS = range(6)


def encoded(path: Path, format: str) -> bytes:
    options, file = Options(model="fast"), io.BytesIO()
    CONTENT.encode(file, Encode(work=WORK, source=path, format=format, origin=b"", options=options))
    return file.getvalue()


def check_source(path: Path, format: str, data: bytes) -> None:
    path.write_bytes(data)
    points = coded = None
    with suppress(osq.OsqError):
        points = formats.read(path, format=format)
    with suppress(osq.OsqError):
        coded = encoded(path, format)
    if coded:
        CONTENT.verify(reader.Bundle(Reader(coded)), path, Decode(work=WORK))
        assert osq.decode(coded, threads=1).xyz.tobytes() == points.xyz.tobytes()
        assert osq.open(coded).info["points"] == len(points)


def check(path: Path, data: bytes) -> None:
    target, data = data[0] % len(TARGETS) if data else 0, data[1:]
    if target == E57:
        Paginator((file := io.BytesIO()).write).write(data + bytes(-len(data) % PAYLOAD))
        check_source(path, "e57", file.getvalue())
    elif target == PTX:
        check_source(path, "ptx", data)
    elif target == JPEG:
        if found := photographs.recoded(data):
            assert photographs.restored(found.part) == data[found.start : found.end]
    else:
        with suppress(osq.OsqError):
            check_coded(path, target, data)


def check_coded(path: Path, target: int, data: bytes) -> None:
    if target == BLOCKS:
        photographs.restored(data)
    elif osq.open(data).info["kind"] == CONTENT.name:
        with suppress(osq.OsqError):
            osq.decode(data, threads=1, salvage=target == SALVAGE)
        bundle = reader.Bundle(Reader(data))
        CONTENT.restore(bundle, path, bundle.head.format, Decode(work=WORK))


def seeds(path: Path) -> list[bytes]:
    jpeg = scan_files.photograph((190, 120), restart_marker_blocks=7)
    found = [(JPEG, jpeg), (BLOCKS, photographs.recoded(jpeg).part)]
    few = scan_files.rays(2, 3)
    tiny = {
        "a.e57": scan_files.e57([scan_files.spherical(few)]),
        "a.ptx": scan_files.ptx([few] * 2),
    }
    for name, data in (scan_files.samples() | tiny).items():
        path.write_bytes(data)
        found += [(target, encoded(path, name[-3:])) for target in (BUNDLE, SALVAGE)]
        logical = b"".join(data[at : at + PAYLOAD] for at in range(0, len(data), PAGE))
        found.append((E57, logical) if name.endswith("e57") else (PTX, data))
    return [bytes([target]) + data for target, data in found]


def mutate(data: bytes, most: int, seed: int) -> bytes:
    """Mostly in place, since these files are full of offsets."""
    if seed % 4 == 0 or len(data) < 2:
        return atheris.Mutate(data, most)
    start = 1 + (seed >> 2) % (len(data) - 1)
    part = data[start : start + 8]
    changed = atheris.Mutate(part, len(part))
    return data[:start] + changed + data[start + len(changed) :]


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    warnings.simplefilter("error", RuntimeWarning)
    with scratch.file() as scratch_path:
        for number, seed in enumerate(seeds(scratch_path)):
            Path(sys.argv[1], f"seed-{number}").write_bytes(seed)
            check(scratch_path, seed)  # Compiles before the clock runs.
        reader.checksum = envelope.checksum = lambda _: ANY
        reader.opening_of = lambda *_: ANY
        atheris.Setup(sys.argv, lambda data: check(scratch_path, data), custom_mutator=mutate)
        atheris.Fuzz()
