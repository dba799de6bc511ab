"""Lays coded groups, with the definitions and bases that they need, out as a bundle."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, islice
from typing import IO

import numpy as np

from osq.bundle.content import Encode
from osq.bundle.framing import Head
from osq.bundle.packing import pack
from osq.bundle.recording import parity, stored
from osq.bundle.recording.encoding import lanes
from osq.bundle.recording.encoding.bases import Bases
from osq.bundle.recording.encoding.coding import FAST_BUDGET, CodedGroup, Coder
from osq.bundle.recording.encoding.lanes import Base, Lane
from osq.bundle.recording.encoding.squeezing import STRONG
from osq.bundle.recording.stored import GROUPS_AT_ONCE, Promise
from osq.bundle.recording.summary import Summary, written
from osq.bundle.recording.table import DEFINITIONS, FIRST_BASE, RECORDS
from osq.bundle.writer import Writer
from osq.codec.options import Options
from osq.container import sized, varint
from osq.entropy.catalogue import label_of
from osq.errors import OptionError
from osq.formats.ros import containers, names, recordings
from osq.formats.ros.pointcloud2 import PADDING
from osq.formats.ros.records import BYTES, Catalogue, Definition, Record, Role
from osq.geometry.gridding import GridChooser
from osq.runtime.threads import in_order
from osq.runtime.work import Work

CONTENT = "recording"
_BLOCK_BYTES, _MOST_PAIRS = 384, 32
_SECONDS_AHEAD, _BYTES_AHEAD = 16, 8 << 20
# The index has the definitions too, up to this share of the file and this size when unpacked.
_REPEATED_SHARE, _REPEATED_BYTES = 0.01, 1 << 24


class RecordingWriter:
    """The coder's definitions may grow while it writes."""

    def __init__(self, file: IO[bytes], head: Head, coder: Coder) -> None:
        self._writer, self._coder = Writer(file, head), coder
        self._summary = Summary(coder.definitions)
        self._defined = self._plain_bytes = self._packed_bytes = 0
        self._next_base = FIRST_BASE

    def add(self, group: CodedGroup) -> None:
        self.define()
        for lane in group.lanes:
            if lane.base and not lane.base.tag:
                self._add_base(lane.base)
        parts = _parts_of(group)
        self._writer.add(RECORDS, parts)
        self._summary.add(group.table, [*map(len, parts)])

    def define(self) -> None:
        if new := self._coder.definitions[self._defined :]:
            plain = varint(self._defined) + written(new)
            packed = pack(plain, STRONG)
            self._add_protected(DEFINITIONS, packed)
            self._plain_bytes += len(plain)
            self._packed_bytes += len(packed)
            self._defined += len(new)

    def finish(self, faults: list[str]) -> None:
        self.define()
        repeats = (
            self._packed_bytes < _REPEATED_SHARE * self._writer.size
            and self._plain_bytes < _REPEATED_BYTES
        )
        self._writer.finish(replace(self._summary, faults=faults).to_bytes(repeats))

    def _add_protected(self, tag: int, data: bytes) -> None:
        pairs = min(len(data) // (2 * _BLOCK_BYTES) + 1, _MOST_PAIRS)
        self._writer.add(tag, parity.protected(data, pairs))

    def _add_base(self, base: Base) -> None:
        """Lossless whatever the options, since a decoder needs its very bytes."""
        options = self._coder.options
        exact = Options(model=options.model, embed_model=options.embed_model)
        own = lanes.lanes_of(lanes.by_channel(base.records), self._coder.definitions, False)
        if base.parent and not base.parent.tag:
            self._add_base(base.parent)
        for lane in own:
            lane.base = base.parent
        group = replace(self._coder, options=exact).group(
            sorted(r.channel for r in base.records), own
        )
        data = varint(base.parent.tag if base.parent else 0)
        data += b"".join(map(sized, _parts_of(group)))
        base.tag, self._next_base = self._next_base, self._next_base + 1
        self._add_protected(base.tag, data)


def head_of(options: Options, format: str, origin: bytes, some_topics: bool = False) -> Head:
    GridChooser().choose(options.depth, options.step)  # Perhaps no cloud comes to check them.
    steps = tuple(np.full(3, 0.0 if options.step is None else options.step, float).tolist())
    flags = (
        stored.UNORDERED * (options.unordered or options.geometry_only)
        | stored.GEOMETRY_ONLY * options.geometry_only
        | stored.SOME_TOPICS * some_topics
    )
    promise = Promise(flags, options.depth or 0, steps, options.drop)
    lost = ["precision"] * bool(options.depth or options.step is not None)
    if options.geometry_only:
        lost += ["attributes", "order", "all but one point per cell"]
    else:
        lost += ["order"] * options.unordered + [f"attribute {name}" for name in options.drop]
    lost += ["other topics"] * some_topics
    return Head(CONTENT, format, origin, tuple(lost), promise.to_bytes())


def must_code(options: Options) -> bool:
    """Keeping a cloud exact is within the promise of any other option."""
    return bool(options.drop) or options.geometry_only


def encode(file: IO[bytes], job: Encode) -> None:
    catalogue, topics = Catalogue(), {topic.lstrip("/") for topic in job.cut.topics}
    definitions, format = catalogue.definitions, job.format

    def is_wanted(definition: Definition) -> bool:
        if definition.role == Role.EXTRA:
            return definition.name != BYTES
        return definition.name.lstrip("/") in topics

    records = containers.read(
        job.source, catalogue, format, as_bytes=job.as_bytes, once=bool(topics)
    )
    if topics:
        records = (record for record in records if is_wanted(definitions[record.channel]))
        if format == names.FOLDER:  # Its metadata would be wrong.
            found = filter(None, map(names.format_of, sorted(p.name for p in job.source.iterdir())))
            format = next(found).partition(".")[0]
    head = head_of(job.options, format, job.origin, bool(topics))
    head = replace(head, given_up=tuple(dict.fromkeys([*job.given_up, *head.given_up])))
    fields = {PADDING} | write_records(file, head, records, catalogue, job.options, job.work)
    job.missing.extend(catalogue.faults)
    known = recordings.all_topics(definitions)
    if others := known - {recordings.spelled(topic, known) for topic in job.cut.topics or known}:
        job.remarks.append(f"other topics are not included: {', '.join(sorted(others))}")
    if len(fields) > 1 and (unknown := {*job.options.drop} - fields):
        listed = ", ".join(sorted(fields - {PADDING}))
        raise OptionError(
            f"there is no attribute {min(unknown)!r} to drop; the clouds have: {listed}"
        )


def write_records(
    file: IO[bytes],
    head: Head,
    records: Iterable[Record],
    catalogue: Catalogue,
    options: Options,
    work: Work,
) -> set[str]:
    """Writes a whole bundle, and returns the names of the attributes that its sweeps had."""
    budget = FAST_BUDGET if label_of(options.model) == "fast" else None
    coder = Coder(options, replace(work, progress=None), catalogue.definitions, budget)
    writer, fields = RecordingWriter(file, head, coder), set[str]()
    for done, group in enumerate(_coded(lanes.seconds_of(records, coder.definitions), coder), 1):
        writer.add(group)
        fields.update(*(lane.fields for lane in group.lanes))
        work.report(done, None, "seconds")
    writer.finish(catalogue.faults)
    return fields


def _coded(seconds: Iterator[list[Record]], coder: Coder) -> Iterator[CodedGroup]:
    """Bases are chosen in order, with a look at the next seconds; then threads do the rest."""
    bases, threads = Bases(coder), coder.work.threads
    sorted_out = (
        ([r.channel for r in records], lanes.by_channel(records), sum(len(r.data) for r in records))
        for records in seconds
    )
    waiting = deque(islice(sorted_out, min(threads, GROUPS_AT_ONCE)))
    at_once = max(len(waiting), 1)
    share = replace(coder, work=replace(coder.work, threads=threads // at_once))

    def planned() -> Iterator[tuple[list[int], list[Lane]]]:
        while waiting:
            order, tracks, _ = waiting.popleft()
            while len(waiting) < _SECONDS_AHEAD and sum(s for *_, s in waiting) < _BYTES_AHEAD:
                if not (second := next(sorted_out, None)):
                    break
                waiting.append(second)
            own = lanes.lanes_of(tracks, coder.definitions, must_code(coder.options))
            sizes = accumulate((size for *_, size in waiting), initial=0)
            ahead = zip(waiting, sizes, strict=False)  # The same on any number of threads.
            bases.choose(own, [second[1] for second, before in ahead if before < _BYTES_AHEAD])
            yield order, own

    return in_order(lambda plan: share.group(*plan), planned(), at_once)


def _parts_of(group: CodedGroup) -> list[bytes]:
    own = [varint(lane.base.tag if lane.base else 0) + lane.squeezed.packed for lane in group.lanes]
    sweeps = [sweep.coded for lane in group.lanes for sweep in lane.sweeps if sweep]
    return [group.table.to_bytes(), *own, *sweeps]
