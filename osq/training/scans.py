"""Finds the scans to train on: clouds, and sweeps out of recordings."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import osq
from osq import formats
from osq.errors import InputError
from osq.io import scratch
from osq.jobs.discover import cloud_formats
from osq.recordings import Topic, cloud_topics
from osq.runtime.wording import blaming, plural

_MOST_SWEEPS_OF_A_TOPIC = 200


@dataclass(frozen=True)
class Split:
    training: list[Path]
    validation: list[Path]


@contextmanager
def split_scans(location: Path) -> Iterator[Split]:
    """Holds back every tenth scan of each subfolder or topic, and at least one scan in all."""
    with scratch.folder() as unpacked:
        files = list(_scans(location, unpacked))
        if len(files) < 2:
            found = plural(len(files), "point cloud")
            raise InputError(f"{location} has {found}; training and validation need two")
        by_folder = defaultdict(list)
        for file in files:
            by_folder[file.parent].append(file)
        held = [file for group in by_folder.values() for file in group[4::10]] or files[-1:]
        held_back = set(held)
        yield Split([file for file in files if file not in held_back], held)


def _scans(location: Path, unpacked: Path) -> Iterator[Path]:
    files = [path for path in (location, *sorted(location.rglob("*"))) if path.is_file()]
    kinds = cloud_formats(path.name for path in files)
    for number, path in enumerate(files):
        if formats.format_of(path.name) in kinds:
            yield path
        else:
            with blaming(path):
                for index, topic in enumerate(cloud_topics(path) or ()):
                    # A recipe's mix draws on the folder's name.
                    yield from _some_sweeps(
                        topic, unpacked / f"{number}-{index}" / path.parent.name
                    )


def _some_sweeps(topic: Topic, folder: Path) -> list[Path]:
    """Evenly spaced, in one pass over a topic of unknown length."""
    folder.mkdir(parents=True)
    kept, stride = [], 1
    for number, (_, cloud) in enumerate(topic.sweeps()):
        if number % stride:
            continue
        kept.append(folder / f"{number}.osq")
        kept[-1].write_bytes(osq.encode(cloud, model="fast", drop=list(cloud.attributes)))
        if len(kept) > _MOST_SWEEPS_OF_A_TOPIC:
            for path in kept[1::2]:
                path.unlink()
            kept, stride = kept[::2], 2 * stride
    return kept
