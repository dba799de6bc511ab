"""One chunk of points to streams, alone or as the next sweep of a run."""

import numpy as np

from osq.cloud import PointCloud
from osq.container import sized, varint
from osq.entropy.effort import Effort
from osq.points import EncodedPoints, Placing, PointEncoder
from osq.points.tabled.decoding import Run
from osq.points.tabled.limits import MOST_CONTINUED_STEPS, check_work
from osq.points.tabled.plan import CONTINUED, OWN, SHARED, ZSTANDARD, Assembly, Plan, pack_fields
from osq.points.tabled.records import compress_rows
from osq.points.tabled.search.chunks import Chunk, chunk_of, draft_chunk
from osq.points.tabled.search.drafts import Choices, Draft, StaleChoicesError
from osq.points.tabled.search.repeats import has_far_repeats
from osq.points.tabled.sheet import Sheet
from osq.runtime.threads import one_blas_thread

# Choices are made afresh for a chunk that takes this many times the bits of the one they suit.
_MOST_GROWTH = 1.2
# Under this many rows, or over this share of their bytes, plain records may be smaller.
_FEW_ROWS, _LARGE_SHARE = 2000, 0.7


class SweepEncoder:
    """Codes chunks of one schema in turn, reusing its choices.

    `in_a_run`, a chunk shares the plan of those before it. With more than the least effort, it
    also builds on them.
    """

    def __init__(self, effort: Effort, in_a_run: bool = False) -> None:
        self._effort, self._in_a_run = effort, in_a_run
        self._choices, self._run = Choices(), Run()
        self._usual_size = 1.0

    def __call__(self, cloud: PointCloud, placing: Placing, threads: int = 1) -> EncodedPoints:
        chunk, decoded = chunk_of(cloud, placing)
        attributes, odd = chunk.attributes, chunk.odd
        with np.errstate(all="ignore"), one_blas_thread():
            streams, plan, sheet = self._planned(chunk)
            growth = sum(map(len, streams)) / len(cloud) / self._usual_size
            if plan is self._run.plan and growth > _MOST_GROWTH:
                self._choices.made.clear()
                streams, plan, sheet = self._planned(chunk)
        tables, size = [chunk.positions, *attributes.values()], sum(map(len, streams))
        is_large = size > _LARGE_SHARE * sum(table.nbytes for table in tables)
        may_lose = is_large or len(cloud) < _FEW_ROWS or has_far_repeats(chunk.positions, odd)
        if may_lose and len(records := compress_rows(tables)) < size:
            self._choices, self._run = Choices(), Run()
            streams = [varint(ZSTANDARD), records, *[b""] * len(attributes)]
            return EncodedPoints(streams, decoded, None)
        check_work(plan.steps, sum(table[0].nbytes for table in attributes.values()), len(cloud))
        if plan is not self._run.plan:
            self._usual_size = size / len(cloud)
        self._run.advance(plan, sheet if self._in_a_run else Sheet(0))
        return EncodedPoints(streams, decoded, None)

    def _planned(self, chunk: Chunk) -> tuple[list[bytes], Plan, Sheet]:
        plan = self._run.plan if self._choices.made else None
        continued = self._in_a_run and self._effort != Effort.FAST
        continued &= plan is not None and len(plan.steps) <= MOST_CONTINUED_STEPS
        sheet = self._run.sheet(len(chunk.odd), plan, continued) if plan else Sheet(len(chunk.odd))
        draft = Draft(sheet, self._choices)
        try:
            fields = draft_chunk(draft, chunk, self._effort)
        except StaleChoicesError:
            self._choices.made.clear()
            return self._planned(chunk)
        results = [step for one in fields if isinstance(one, Assembly) for step in one.steps]
        is_shared, plan = self._in_a_run and plan, plan or Plan(draft.steps(results), sheet.table)
        head = (
            varint(CONTINUED if continued else SHARED)
            if is_shared
            else varint(OWN) + plan.to_bytes()
        )
        streams: list[list[bytes]] = [[] for _ in fields]
        for step, part in draft.parts.items():
            streams[step.stream].append(sized(part))
        return (
            [head + pack_fields(plan, sheet.columns, fields), *map(b"".join, streams)],
            plan,
            sheet,
        )


def new_encoder(effort: Effort, *, ordered: bool, alone: bool) -> PointEncoder:
    """It keeps the order in any case, and uses one thread."""
    return SweepEncoder(effort)
