"""Fuzzes the bundle: any bytes, with checksums taken as right, give a result or an osq error.

Its zstd frames are stored plain, so that mutations reach tables, definitions, stubs and listings.

NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=CACHE python tests/fuzz/bundle_bytes.py CORPUS \
    -max_total_time=900 -rss_limit_mb=2000 -timeout=60
"""

import io
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from unittest.mock import ANY

import atheris
import uncompiled
from recordings_bytes import mutate, seed_files

with uncompiled.instrument_imports():
    from osq.bundle import packing

    packing.pack = lambda data, *_, **__: data
    packing.unpack = lambda data, *_, **__: data

    import osq
    from osq.bundle import contents, listing, reader
    from osq.bundle.content import Cut, Decode, Encode
    from osq.bundle.contents import file, recording  # noqa: F401
    from osq.bundle.recording import describing, restoring, sweeps  # noqa: F401
    from osq.bundle.recording.encoding import coding, lanes, writer  # noqa: F401
    from osq.codec.options import Options, Selection
    from osq.container import Reader
    from osq.container import reader as envelope
    from osq.io import scratch
    from osq.io.storage import Entry, EntryKind
    from osq.runtime.work import Work

WORK = Work(1)
REQUESTS = [
    {},
    {"selection": Selection(salvage=True)},
    {"cut": Cut(("/points",), 0.5, 1.5)},
    {"selection": Selection(bbox=(0, 0, 5, 5))},
]


def seeds(folder: Path) -> list[bytes]:
    lanes._SWEEP_BYTES = 1
    found = [listing.to_file(1, [listing.Listed(Entry("a", EntryKind.LINK, detail="b"), "c")])[1]]
    paths = seed_files(folder)
    cases = [(path, path.suffix[1:], {}) for path in paths] + [(folder, "rosbag2", {})]
    cases += [(paths[0], "mcap", {"drop": "ring", "unordered": True}), (paths[0], "", {})]
    for path, format, flags in cases:
        options, written = Options(model="fast", **flags), io.BytesIO()
        job = Encode(work=WORK, source=path, format=format, origin=b"1", options=options)
        contents.by_name()["recording" if format else "file"].encode(written, job)
        found.append(written.getvalue())
    return found


def decode(data: bytes) -> None:
    choice, data = data[0] if data else 0, data[1:]
    with suppress(osq.OsqError):
        listing.from_file(data)
    with suppress(osq.OsqError):
        for cloud in osq.sweeps(data, "/points", threads=1, salvage=bool(choice & 1))[:3]:
            assert cloud.positions.shape[1] == 3
    with suppress(osq.OsqError), scratch.folder() as folder:
        if osq.open(data).info["kind"] not in ("cloud", "features"):
            bundle = reader.Bundle(Reader(data))
            content, job = contents.content_of(bundle), Decode(work=WORK, **REQUESTS[choice % 4])
            format = ["mcap", "bag", "db3", content.usual_format(bundle, job)][min(choice // 4, 3)]
            content.restore(
                bundle, folder if content.is_folder(format) else folder / "a", format, job
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with scratch.folder() as sources:
        for number, seed in enumerate(seeds(sources)):
            for choice in range(12, 16):
                Path(sys.argv[1], f"seed-{number}-{choice}").write_bytes(bytes([choice]) + seed)
                decode(bytes([choice]) + seed)  # Compiles before the clock runs.
    reader.checksum = envelope.checksum = lambda _: ANY
    reader.opening_of = lambda *_: ANY
    atheris.Setup(sys.argv, decode, custom_mutator=mutate)
    atheris.Fuzz()
