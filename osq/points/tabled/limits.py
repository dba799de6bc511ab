"""What a plan may ask of a decoder: work in proportion to the chunk's bytes and to its points.

The encoder stays under each limit. It has at most 10 coded steps for the positions, and one for
each byte of a row's attributes. Its chunks have at most 2**24 / (24 + those bytes) rows.
"""

from osq.errors import LimitError
from osq.points.tabled.steps import Op, Step

#: Only a plan of at most this many steps may build on earlier sweeps.
MOST_CONTINUED_STEPS = 256
# The encoder has under 40 steps for the positions and for what attributes share. A byte of an
# attribute adds 3 steps, or 4 in a float16 with labels of its own.
_SPARE_STEPS, _STEPS_PER_BYTE = 64, 4
# Only a coded step takes room in each chunk. The encoder gives it at most 4 inputs of its own, and
# has at most 9 other steps that are not coded.
_SPARE_UNCODED, _UNCODED_PER_CODED = 32, 4
# These take many times the time or the memory of the others. The encoder has 5 for the positions.
_COSTLY, _SPARE_COSTLY = (Op.MIXED, Op.BEAMS, Op.RAYS, Op.TRACKS), 8
# Each step makes a column, which a decoder holds in memory.
_MOST_CELLS = 1 << 26


def most_steps(attribute_bytes: int) -> int:
    return _SPARE_STEPS + _STEPS_PER_BYTE * attribute_bytes


def at_most(count: int, most: int, what: str) -> int:
    if count > most:
        raise LimitError(f"the plan of the points has {count:,} {what}; the limit is {most:,}")
    return count


def check_work(steps: list[Step], attribute_bytes: int, rows: int) -> None:
    """`attribute_bytes` are those of one row."""
    coded, costly = sum(step.is_coded for step in steps), sum(step.op in _COSTLY for step in steps)
    at_most(len(steps), most_steps(attribute_bytes), "steps")
    at_most(len(steps) - coded, _SPARE_UNCODED + _UNCODED_PER_CODED * coded, "uncoded steps")
    at_most(costly, _SPARE_COSTLY + attribute_bytes, "costly steps")
    at_most(len(steps) * rows, _MOST_CELLS, "numbers in its columns")
