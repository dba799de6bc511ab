"""What osq asks of a file format."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import BinaryIO, Protocol

from osq.cloud import PointCloud, Source
from osq.errors import InputError
from osq.formats import crs
from osq.formats.options import Reading, Writing

#: A few things to tell of a file, by name.
Facts = dict[str, str | int]
Adapter = Callable[[PointCloud], PointCloud]
#: Refuses to go on without the thing named, unless the caller allowed that.
Lose = Callable[[str], None]


class NoGainError(InputError):
    """A file is sound, but its exact copy would be larger as points than as plain bytes.

    Only a reader that is asked for a recipe raises it.
    """


class Format(Protocol):
    """A format subclasses this. `metadata` is that of a `Source` which it read, and never empty."""

    #: Whether `--fields` may name its columns, and whether it can state a coordinate system.
    takes_fields: bool = False
    holds_crs: bool = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A misspelt method would silently leave its default in force.
        if unknown := [n for n in vars(cls) if not (n.startswith("_") or hasattr(Format, n))]:
            raise TypeError(f"{cls.__name__} defines {unknown}, which no format has")

    @abstractmethod
    def read(self, file: BinaryIO, reading: Reading) -> Iterator[PointCloud]:
        """At least one chunk, all with the same fields and source."""

    @abstractmethod
    def write(
        self, file: BinaryIO, template: PointCloud, chunks: Iterable[PointCloud], writing: Writing
    ) -> None:
        """`template` has the chunks' fields and source, and no points."""

    @abstractmethod
    def depends_on_order(self, metadata: bytes) -> str | None:
        """What would break if the points were reordered, merged or left out."""

    def count_points(self, file: BinaryIO, reading: Reading) -> int | None:
        """How many points the header claims, if there is one."""
        return None

    def without_points(self, metadata: bytes) -> bytes:
        """What a file of bare positions still needs."""
        return b""

    def without_order(self, metadata: bytes) -> bytes:
        """The metadata for the same points in another order."""
        return metadata

    def without_system(self, metadata: bytes) -> bytes:
        """What still holds after --origin, if anything."""
        return b""

    def remarks(self, metadata: bytes) -> list[str]:
        """What of the original will not come back as it was."""
        return []

    def left_behind(self, metadata: bytes) -> list[str]:
        """What no other format has a place for."""
        return []

    def unportable(self, metadata: bytes) -> str | None:
        """What no other format has a place for, and only `--allow-loss` leaves out."""
        return self.depends_on_order(metadata)

    def facts(self, source: Source) -> Facts:
        """What `osq info` tells of the source. It must not import Numba."""
        return {}

    def united(self, templates: Sequence[PointCloud], lose: Lose) -> Adapter | None:
        """Gives chunks of these sources one source, if this format can say that of them all."""
        return None

    def is_geographic(self, source: Source) -> bool:
        """Whether x and y are degrees."""
        return crs.is_geographic(source.crs)

    def system(self, source: Source) -> str:
        """The coordinate system, with whatever the metadata changes of it."""
        return source.crs

    def portable(self, cloud: PointCloud) -> PointCloud:
        """A cloud of this format with fields that make sense in any other."""
        return cloud
