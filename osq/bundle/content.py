"""What osq asks of a kind of content: the way in which the commands reach a bundle."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, ClassVar

from osq.bundle.reader import Bundle
from osq.bundle.verdicts import Verdict, mismatch
from osq.cloud import PointCloud
from osq.codec.options import Options, Selection
from osq.errors import InputError, OptionError
from osq.io import scratch
from osq.io.comparing import have_same_bytes
from osq.runtime.work import Work


@dataclass(frozen=True)
class Cut:
    """Topics of a recording, by default all; and seconds from its first message, up to `stop`."""

    topics: tuple[str, ...] = ()
    start: float | None = None
    stop: float | None = None

    def __post_init__(self) -> None:
        given = [seconds for seconds in (self.start, self.stop) if seconds is not None]
        if not all(0 <= seconds < 1e12 for seconds in given) or given != sorted(given):
            raise OptionError("start and stop are seconds from the first message, in that order")

    def __bool__(self) -> bool:
        return bool(self.topics) or self.start is not None or self.stop is not None


@dataclass(frozen=True, kw_only=True)
class Job:
    """The content adds lines for the user: `remarks`, and what is `missing` through damage."""

    work: Work
    cut: Cut = field(default_factory=Cut)
    remarks: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Encode(Job):
    """`origin` belongs in the head. With `as_bytes`, nothing in the source is interpreted."""

    source: Path
    format: str
    origin: bytes
    options: Options
    as_bytes: bool = False
    #: What the .osq file that `source` was restored from had given up.
    given_up: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Decode(Job):
    """`model` is the path of one that the file needs and does not hold."""

    selection: Selection = field(default_factory=Selection)
    allow_loss: bool = False
    model: str | None = None


class Content(ABC):
    """A module of `osq.bundle.contents` holds an instance of a subclass as `CONTENT`.

    Every command imports those modules, so they import the codec only where they use it.
    """

    #: As in a bundle's head.
    name: ClassVar[str]
    #: The extensions of its sources, each with the bytes that such a file starts with, if any.
    #: A content without any holds plain bytes, which come back under whatever name.
    formats: ClassVar[Mapping[str, bytes]] = {}
    #: Whether it is a recording, whose clouds convert one by one and not all together.
    holds_sweeps: ClassVar[bool] = False

    @abstractmethod
    def encode(self, file: IO[bytes], job: Encode) -> None:
        """Writes a whole bundle. Raises `InputError` or `LimitError` for an unreadable source."""

    @abstractmethod
    def describe(self, bundle: Bundle) -> dict[str, Any]:
        """Plain data for `osq info`. `contents` is a phrase; a list of dicts becomes a table."""

    @abstractmethod
    def restore(self, bundle: Bundle, path: Path, format: str, job: Decode) -> str:
        """Writes the source's format or another of `formats`, and says how much in a phrase."""

    def usual_format(self, bundle: Bundle, job: Decode) -> str:
        """The format to restore where the user names none."""
        return bundle.head.format

    def is_folder(self, format: str) -> bool:
        """Whether a source or an output of that format is a folder of files."""
        return False

    def clouds(self, bundle: Bundle, job: Decode) -> Iterator[PointCloud]:
        """All points as at least one chunk of one cloud, for `osq.read` and for conversions."""
        raise InputError("the file holds no point cloud; osq decode restores it")

    def verify(self, bundle: Bundle, original: Path | None, job: Decode) -> Verdict:
        """Decodes everything. A content that takes lossy flags also checks their promise."""
        with scratch.file() as restored:
            amount = self.restore(bundle, restored, bundle.head.format, job)
            if original is None:
                return Verdict.intact(f"{amount} decode", bundle.head.given_up)
            if not have_same_bytes(restored, original):
                raise mismatch("its bytes")
        return Verdict.identical()
