"""Which files and folders are recordings, by their names alone."""

import re
from collections.abc import Collection

CONTAINERS = ("mcap", "bag", "db3")
FORMATS = (*CONTAINERS, *(f"{c}.{wrapper}" for c in CONTAINERS for wrapper in ("zstd", "zst")))
#: The format of a ROS 2 bag's folder.
FOLDER = "rosbag2"
METADATA = "metadata.yaml"
_SPLIT = re.compile(r"(.*)_(\d+)\.(?:mcap|db3)(?:\.zstd)?(?:-wal|-shm|-journal)?")


def format_of(name: str) -> str | None:
    if name.startswith("._"):  # What macOS leaves beside a file.
        return None
    return next((format for format in FORMATS if name.lower().endswith("." + format)), None)


def is_bag(files: Collection[str]) -> bool:
    """Whether a folder of just these files is one bag."""
    return METADATA in files and any(map(format_of, files))


def is_split(files: Collection[str]) -> bool:
    """Whether these are the numbered files of one bag that has lost its metadata."""
    matches = [_SPLIT.fullmatch(name) for name in files]
    return all(matches) and len({match[1] for match in matches if match}) == 1


def is_repeat(name: str, recordings: Collection[str]) -> bool:
    """Whether a bag has this file unpacked too, as it does after `ros2 bag play`."""
    return name.endswith(".zstd") and name.removesuffix(".zstd") in recordings


def in_order(name: str) -> list[str | int]:
    """A key by which `bag_10` comes after `bag_9`."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split("([0-9]+)", name))]
