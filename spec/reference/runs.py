"""runs.md: the sweeps of a run. steps.py has what one takes from those before it."""

from dataclasses import dataclass

from .basic import Cursor, require
from .chunks import Entry, by_name, read_count
from .columns import ColumnChunk
from .container import Cloud, decode_cloud
from .grid import Grid
from .head import Attribute, read_attributes
from .sections import File
from .steps import Runner


@dataclass
class Decoded:
    """What later sweeps need of one that was decoded."""

    first: int | None  # the place of its first sweep, which may be its own
    attributes: list[Attribute]
    runner: Runner | None


class Run:
    def __init__(self) -> None:
        self.sweeps: list[Decoded] = []

    def next_sweep(self, data: bytes) -> Cloud:
        cursor, place = Cursor(data), len(self.sweeps)
        back = cursor.varint() - 1
        if back < 0:
            file = File(cursor.rest())
            require(file.kind == 0, "a sweep's file holds no cloud")
            self.sweeps.append(Decoded(None, [], None))
            return decode_cloud(file)

        first, before = place - back, None
        if back:
            require(first >= 0 and self.sweeps[-1].first == first, "a wrong first sweep")
            attributes, before = self.sweeps[first].attributes, self.sweeps[first].runner
        else:
            attributes = read_attributes(cursor)
        grid = Grid(cursor.sized())
        entry = Entry(read_count(cursor, attributes), 0, cursor.crc32(), cursor.crc32())
        streams = [cursor.sized() for _ in range(2 + len(attributes))]
        require(cursor.at_end, "bytes follow a sweep's streams")
        if back and Cursor(streams[0]).varint() == 3:
            before = self.sweeps[-1].runner
        require(before or not back, "a first sweep has no plan")

        chunk = ColumnChunk(streams, attributes, before)
        positions, *others = fields = chunk.decode(entry.count, grid)
        entry.check(fields)
        self.sweeps.append(Decoded(first, attributes, chunk.runner))
        return Cloud(positions, *grid.scale_of_points(), by_name(attributes, others))
