"""What a file's header says, as plain data. Only a file of 1.0.0 makes it load Numba."""

from typing import Any

from osq import formats
from osq.cloud import Source
from osq.codec import bounds, metadata
from osq.codec import head as sections
from osq.codec.head import LEADING_STREAMS, Head, read_head
from osq.container import Kind, Reader, framing
from osq.errors import DamagedFileError
from osq.runtime.work import Work

Info = dict[str, Any]
_MOST_METADATA_READ = 1 << 20
_EARLIER = " in an earlier encoding"


def describe(reader: Reader) -> Info:
    """docs/cli.md lists the keys."""
    if reader.kind == Kind.BUNDLE:
        return _describe_bundle(reader)
    sizes = {"header": reader.header_size}
    for section in reader.sections:
        sizes[section.name.lower()] = sizes.get(section.name.lower(), 0) + section.size
    common = {
        "kind": reader.kind.name.lower(),
        "version": framing.VERSION,
        "bytes": reader.full_size,
        "bytes_present": min(reader.size, reader.full_size),
        "sections": sizes,
    }
    if reader.kind == Kind.FEATURES:
        from osq.features import summary

        return common | summary.describe(reader)
    head = read_head(reader)
    return common | {
        **_source_facts(reader, head),
        **_bounds(reader, head),
        "points": head.points,
        "bits_per_point": 8 * reader.full_size / max(head.points, 1),
        "format": head.format,
        "lossless": head.lossless and not given_up(head),
        "given_up": given_up(head),
        "depth": head.grid.depth,
        "step": max(head.grid.step),
        "steps": list(head.grid.step),
        "max_error": head.grid.max_error,
        "model": head.model_label,
        "model_hash": head.model_hash.hex(),
        "model_embedded": bool(reader.named(sections.MODEL)),
        "mode": "scan" if head.scan else "tree",
        "branches": len(head.branches),
        "chunks": sum(s.streams for s in reader.named(head.coder)) // head.streams_per_chunk,
        "attributes": {
            name: dtype.name + "".join(f"[{columns}]" for columns in shape)
            for name, (dtype, shape) in head.schema.items()
        },
        "fields": _field_bytes(reader, head),
        "levels": _levels(reader, head),
    }


def _describe_bundle(reader: Reader) -> Info:
    from osq.bundle.contents import content_of
    from osq.bundle.reader import Bundle

    bundle = Bundle(reader)
    return {
        "kind": bundle.head.content,
        "version": framing.VERSION,
        "bytes": reader.size,
        "complete": bundle.summary is not None,
        "format": bundle.head.format,
        "lossless": not bundle.head.given_up,
        "given_up": list(bundle.head.given_up),
    } | content_of(bundle).describe(bundle)


def given_up(head: Head) -> list[str]:
    """What the encoder's options did not keep."""
    lost = ["precision"] * (head.grid.max_error > 0)
    lost += ["the scans' poses and photographs"] * (head.format in formats.SCANS)
    if head.geometry_only:
        return [*lost, "attributes", "order", "all but one point per cell", *head.dropped]
    dropped = [name if name.endswith(_EARLIER) else f"attribute {name}" for name in head.dropped]
    return lost + ["order"] * head.unordered + dropped


def handed_down(head: Head) -> tuple[str, ...]:
    """The losses that a copy of this file must list as `dropped`, or it would pass for lossless.

    Order and `geometry_only` are not among them: a copy has those as options of its own.
    """
    moved = [f"precision (up to {head.grid.max_error:.3g}){_EARLIER}"] * (head.grid.max_error > 0)
    return (*head.dropped, *moved)


def given_up_by(reader: Reader) -> list[str]:
    """The same for a cloud or a bundle."""
    if reader.kind == Kind.BUNDLE:
        return _describe_bundle(reader)["given_up"]
    return given_up(read_head(reader))


def _source_facts(reader: Reader, head: Head) -> Info:
    source, is_whole = Source(head.format), True
    for section in reader.named(sections.FRAME) + reader.named(sections.SOURCE):
        is_whole = section.end <= reader.size and section.size <= _MOST_METADATA_READ
        if not is_whole:
            break
        try:
            source = metadata.unpack(reader.streams(section)[0], source)
        except DamagedFileError:
            is_whole = False
            break
    facts = formats.facts(source) if source.metadata or source.crs else {}
    if not is_whole:  # The frame's is that of bare positions.
        facts.pop("point_format", None)
    return {"crs": source.crs, **facts}


def _bounds(reader: Reader, head: Head) -> Info:
    stated = bounds.read(reader, head.grid)
    if stated or not head.nodes[0]:
        return {"bounds": stated and list(stated), "bounds_are_exact": True}
    from osq.codec.decoding.extent import box_of_cells
    from osq.codec.stored import StoredCloud

    return {"bounds": list(box_of_cells(StoredCloud(reader, Work(1)))), "bounds_are_exact": False}


def _field_bytes(reader: Reader, head: Head) -> dict[str, int]:
    found = reader.named(head.coder)
    if not found or found[0].end > reader.size:
        return {}
    lengths = reader.lengths(found[0])
    names = [*LEADING_STREAMS, *(n + "'" * (n in LEADING_STREAMS) for n in head.schema)]
    return {name: sum(lengths[number :: len(names)]) for number, name in enumerate(names)}


def _levels(reader: Reader, head: Head) -> list[Info]:
    stored, points = reader.named(sections.LEVEL), reader.named(head.coder)
    shades, rows = reader.named(sections.SHADES), []
    for level, nodes in enumerate(head.nodes[1:], 1):
        own = stored[level - 1 : level] + shades[level - 1 : level]
        if level == head.grid.depth or not (own or points):
            end = reader.full_size
        else:
            end = max(section.end for section in own or points)
        step = max(head.grid.step) * 2 ** (head.grid.depth - level)
        size = sum(section.size for section in own)
        rows.append({"level": level, "nodes": nodes, "step": step, "bytes": size, "end": end})
    return rows
