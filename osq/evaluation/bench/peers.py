"""G-PCC, Draco, LAZ and zstd, each at its strongest usual setting and on one thread."""

import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import laspy
import lazrs
import numpy as np
import zstandard

from osq import formats
from osq.cloud import PointCloud
from osq.errors import LossError
from osq.evaluation.bench.case import Case, Codec, RoundTripError, UnsuitableError
from osq.formats.names import ORIGINAL
from osq.runtime.extras import require

# TMC13's octree coder with planar mode and neighbour contexts, losing nothing.
_GPCC_FLAGS = {
    "disableAttributeCoding": 1,
    "positionQuantizationScale": 1,
    "mergeDuplicatedPoints": 0,
    "trisoupNodeSizeLog2": 0,
    "planarEnabled": 1,
    "planarModeIdcmUse": 0,
    "neighbourAvailBoundaryLog2": 8,
    "intra_pred_max_node_size_log2": 6,
    "maxNumQtBtBeforeOt": 4,
    "minQtbtSizeLog2": 0,
}
_FLOAT_LEVELS, _LAS_LEVELS = 23, 31
_MOST_DECIMALS = 6
_VLR_HEADER = 54
ZSTD_LEVEL = 19


@dataclass(frozen=True)
class Gpcc(Codec):
    """MPEG's tmc3 program. Its time includes starting it, and its reading and writing of PLY."""

    program: Path
    folder: Path
    direct_coding: int
    is_program = True

    def encode(self) -> bytes:
        flags = _GPCC_FLAGS | {"inferredDirectCodingMode": self.direct_coding}
        return self._run(
            "cells.bin", mode=0, uncompressedDataPath="cells.ply", **flags
        ).read_bytes()

    def decode(self, data: bytes) -> Path:
        (self.folder / "cells.bin").write_bytes(data)
        return self._run("back.ply", mode=1, reconstructedDataPath="back.ply", outputBinaryPly=1)

    def is_right(self, decoded: Path, case: Case) -> bool:
        return case.has_cells(formats.read(decoded).xyz)

    def _run(self, output: str, **flags: object) -> Path:
        (self.folder / output).unlink(missing_ok=True)
        arguments = [f"--{name}={value}" for name, value in flags.items()]
        command = [str(self.program), "--compressedStreamPath=cells.bin", *arguments]
        status = subprocess.run(command, cwd=self.folder, capture_output=True).returncode
        if status or not (self.folder / output).exists():
            raise RoundTripError(f"{self.program} gave no result (exit status {status})")
        return self.folder / output


@dataclass(frozen=True)
class Draco(Codec):
    """Quantises whole numbers onto themselves."""

    cells: np.ndarray

    def encode(self) -> bytes:
        bits = max(int(self.cells.max()).bit_length(), 1)
        return require("DracoPy", "bench").encode(
            self.cells,
            quantization_bits=bits,
            quantization_range=2**bits - 1,
            quantization_origin=[0, 0, 0],
            compression_level=10,
        )

    def decode(self, data: bytes) -> np.ndarray:
        return require("DracoPy", "bench").decode(data).points

    def is_right(self, decoded: np.ndarray, case: Case) -> bool:
        return case.has_cells(np.rint(decoded))


@dataclass(frozen=True)
class Laz(Codec):
    """`around` counts the header and records; `published` is the size of a source that is LAZ."""

    records: np.ndarray
    settings: bytes
    around: int
    published: int

    def encode(self) -> bytes:
        return lazrs.compress_points(lazrs.LazVlr(self.settings), self.records, False)

    def decode(self, data: bytes) -> np.ndarray:
        records = np.empty_like(self.records)
        lazrs.decompress_points(data, self.settings, records, False)
        return records

    def is_right(self, decoded: np.ndarray, case: Case) -> bool:
        return np.array_equal(decoded, self.records)

    def size(self, data: bytes) -> int:
        return self.published or self.around + len(data)


@dataclass(frozen=True)
class Zstd(Codec):
    """The points' values alone, without any header."""

    content: bytes

    def encode(self) -> bytes:
        return zstandard.compress(self.content, ZSTD_LEVEL)

    def decode(self, data: bytes) -> bytes:
        return zstandard.decompress(data)

    def is_right(self, decoded: bytes, case: Case) -> bool:
        return decoded == self.content


def gpcc(case: Case, folder: Path, program: Path) -> list[Codec]:
    """With direct coding, which is faster, and without."""
    formats.write(folder / "cells.ply", PointCloud(_as_floats(case)))
    return [Gpcc(program, folder, 1), Gpcc(program, folder, 0)]


def draco(case: Case) -> list[Codec]:
    return [Draco(_as_floats(case))]


def laz(case: Case, folder: Path) -> list[Codec]:
    path = folder / "points.las"
    is_whole_las = case.step is None and formats.is_same_kind(case.cloud.source.format, "las")
    cloud = case.cloud if is_whole_las else _in_integers(_given(case))
    try:
        formats.write(path, cloud, exact=is_whole_las)
    except LossError as error:
        raise UnsuitableError("LAS cannot hold all of this cloud") from error
    points = laspy.read(path).points
    # osq's writer keeps such a field twice: whole, and in its usual place for viewers.
    for name in () if is_whole_las else points.point_format.standard_dimension_names:
        if ORIGINAL + name in points.point_format.extra_dimension_names:
            points[name][:] = 0
    records, layout = points.array.view(np.uint8), points.point_format
    settings = lazrs.LazVlr.new_for_compression(layout.id, layout.num_extra_bytes).record_data()
    around = path.stat().st_size - len(records) + _VLR_HEADER + len(settings)
    return [Laz(records, bytes(settings), around, case.published * is_whole_las)]


def zstd(case: Case) -> list[Codec]:
    """Point after point, and field after field."""
    cloud = _given(case)
    columns = [np.ascontiguousarray(c) for c in (*cloud.positions.T, *cloud.attributes.values())]
    rows = np.hstack([column.reshape(len(cloud), -1).view(np.uint8) for column in columns])
    return [Zstd(rows.tobytes()), Zstd(b"".join(column.tobytes() for column in columns))]


def _given(case: Case) -> PointCloud:
    return case.cloud if case.step is None else PointCloud(_cells(case, _LAS_LEVELS).astype("i4"))


def _as_floats(case: Case) -> np.ndarray:
    return _cells(case, _FLOAT_LEVELS).astype(np.float32)


def _cells(case: Case, levels: int) -> np.ndarray:
    if case.grid.depth > levels:
        raise UnsuitableError(f"the cloud is over 2**{levels} cells across")
    return case.cells


def _in_integers(cloud: PointCloud) -> PointCloud:
    """Floats that stand for short decimals, as the integers that a careful user gives to LAS."""
    if cloud.positions.dtype.kind != "f":
        return cloud
    if not (found := _decimals(cloud.positions)):
        raise UnsuitableError("LAS holds positions only as decimals, and these are not")
    positions, scale = found
    attributes = dict(cloud.attributes)
    for name, values in attributes.items():
        found = _decimals(values) if values.dtype.kind == "f" else None
        if found and found[0].min() >= 0 and found[0].max() < 1 << 16:
            attributes[name] = found[0].astype(np.uint16)
    return replace(cloud, positions=positions, attributes=attributes, scale=(scale,) * 3)


def _decimals(values: np.ndarray) -> tuple[np.ndarray, float] | None:
    if np.isfinite(values).all() and np.abs(values).max() < 1 << 40:
        for power in 10 ** np.arange(_MOST_DECIMALS + 1):
            whole = np.rint(values.astype(np.float64) * power)
            if np.array_equal((whole / power).astype(values.dtype), values):
                return whole.astype(np.int64), float(1 / power)
    return None
