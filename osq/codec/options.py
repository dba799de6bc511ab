"""What a caller asks of the codec."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from osq.errors import OptionError
from osq.parallel import cores, in_order

Item = TypeVar("Item")
Result = TypeVar("Result")
Request = TypeVar("Request", "Options", "Selection")
#: Called with the amount done, the total if known, and the name of the stage.
Progress = Callable[[int, int | None, str], None]


@dataclass(frozen=True)
class Options:
    """Everything that decides a file's bytes. `osq.encode` describes the fields."""

    depth: int | None = None
    step: float | tuple[float, ...] | None = None
    geometry_only: bool = False
    drop: tuple[str, ...] = ()
    unordered: bool = False
    model: str = "default"
    embed_model: bool = True
    chunk_points: int | None = None

    def __post_init__(self) -> None:
        # One spelling for each request, since a batch compares requests by their text.
        names = [self.drop] if isinstance(self.drop, str) else self.drop
        object.__setattr__(self, "drop", tuple(sorted(set(names))))
        object.__setattr__(self, "model", os.fspath(self.model))
        for flag in ("geometry_only", "unordered", "embed_model"):
            object.__setattr__(self, flag, bool(getattr(self, flag)))
        _make_whole(self, "depth", "chunk_points")
        if self.depth is not None and self.step is not None:
            raise OptionError("give a depth or a step, not both")
        if self.chunk_points is not None and self.chunk_points < 1:
            raise OptionError("a chunk needs at least one point")


@dataclass(frozen=True)
class Selection:
    """Which points of a file to decode, and how. `osq.decode` describes the fields."""

    max_level: int | None = None
    bbox: tuple[float, ...] | None = None
    refine: bool = False
    salvage: bool = False

    def __post_init__(self) -> None:
        _make_whole(self, "max_level")
        if self.max_level is not None and self.max_level < 1:
            raise OptionError(f"levels count from 1, not from {self.max_level}")
        if self.bbox is not None:
            object.__setattr__(self, "bbox", tuple(map(float, self.bbox)))
            half = len(self.bbox) // 2
            ordered = (low <= high for low, high in zip(self.bbox, self.bbox[half:], strict=False))
            if len(self.bbox) not in (4, 6) or not all(ordered):
                raise OptionError("a box is xmin,ymin,xmax,ymax or xmin,ymin,zmin,xmax,ymax,zmax")


@dataclass(frozen=True)
class Work:
    """Where and how fast the work runs. None of it changes a result."""

    threads: int = field(default_factory=cores)
    device: str = "cpu"
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.device not in ("cpu", "cuda"):
            raise OptionError(f"the device must be cpu or cuda, not {self.device!r}")
        if self.threads < 1:
            raise OptionError(f"at least one thread is needed, not {self.threads}")

    def report(self, done: int, total: int | None, stage: str) -> None:
        if self.progress:
            self.progress(done, total, stage)

    def each(
        self,
        function: Callable[[Item, "Work"], Result],
        items: Iterable[Item],
        count: int,
        stage: str,
        most_at_once: int,
    ) -> Iterator[Result]:
        """Maps `count` items in order. Those that memory lets run at once share the threads."""
        at_once = max(1, min(self.threads, count, most_at_once))
        # More than two threads an item gain little, and each keeps a heap of its own.
        threads = self.threads if count == 1 else min(self.threads // at_once, 2)
        share = replace(self, threads=threads, progress=None)
        self.report(0, count, stage)
        for done, result in enumerate(in_order(lambda i: function(i, share), items, at_once), 1):
            self.report(done, count, stage)
            yield result


def _make_whole(request: Options | Selection, *names: str) -> None:
    """Python's own integers, since NumPy's narrow ones overflow in 2**depth."""
    for name in names:
        if (value := getattr(request, name)) is not None:
            try:
                object.__setattr__(request, name, operator.index(value))
            except TypeError:
                raise OptionError(f"{name} must be an integer, not {value!r}") from None


def parse_options(request: type[Request], keywords: dict[str, Any]) -> tuple[Request, Work]:
    """Sorts a call's keywords into what it asks for and how to run it."""
    of_work = {option.name for option in fields(Work)}
    asked = {name: value for name, value in keywords.items() if name not in of_work}
    return request(**asked), Work(**{name: keywords[name] for name in of_work & {*keywords}})
