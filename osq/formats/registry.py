"""The formats by name. A format's module is imported when it is used."""

import importlib
from dataclasses import replace
from os import PathLike

from osq.cloud import PointCloud, Source
from osq.formats.protocol import Format, Lose

_MODULES = {
    "las": "las.format",
    "copc.laz": "las.format",
    "laz": "las.format",
    "ply": "ply.format",
    "pcd": "pcd.format",
    "pcd.bin": "raw",
    "bin": "raw",
    "npy": "npy.format",
    "xyz": "text.format",
    "csv": "text.format",
    "txt": "text.format",
    "asc": "text.format",
    "pts": "text.format",
    "mcap": "ros.mcap",
    "e57": "scans.format",
    "ptx": "scans.format",
}
#: These are read but never written anew. Their positions are computed from poses and angles.
SCANS = ("e57", "ptx")
FORMATS = tuple(name for name in _MODULES if name not in SCANS)


def format_of(name: str | PathLike[str]) -> str | None:
    """The format that a file name's extension stands for, in any letter case."""
    lowered = str(name).lower()
    return next((known for known in _MODULES if lowered.endswith("." + known)), None)


def writable(format: str) -> str:
    """A source's format, unless that was an array or a format from a later release."""
    return format if format in FORMATS else "ply"


def is_same_kind(one: str, other: str) -> bool:
    """Whether two formats share their metadata, as LAS, LAZ and COPC do."""
    return _MODULES.get(one, one) == _MODULES.get(other, other)


def named(name: str) -> Format:
    return importlib.import_module(f"{__package__}.{_MODULES[name]}").FORMAT


def owner_of(source: Source) -> Format | None:
    """The format that understands the source's metadata, if it has any."""
    return named(source.format) if source.metadata and source.format in _MODULES else None


def system_of(source: Source) -> str:
    """The coordinate system as it holds without the source's metadata."""
    owner = owner_of(source)
    return owner.system(source) if owner else source.crs


def portable(chunk: PointCloud, lose: Lose) -> PointCloud:
    """The chunk for any other format: with no metadata but its coordinate system."""
    if owner := owner_of(chunk.source):
        if reason := owner.unportable(chunk.source.metadata):
            lose(reason)
        chunk = owner.portable(chunk)
    return replace(chunk, source=Source(crs=system_of(chunk.source)))
