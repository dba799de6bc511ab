"""What `osq info` says of a recording, from its index."""

from collections import Counter
from typing import Any

from osq.bundle.recording.stored import SOME_TOPICS, StoredRecording
from osq.formats.ros.messages import wire_of
from osq.formats.ros.records import ATTACHMENT, METADATA, SECOND, Role, schema_of
from osq.runtime.wording import plural

CUT_OFF = "what was not intact in the source"


def describe(stored: StoredRecording) -> dict[str, Any]:
    """docs/ros.md lists the keys."""
    summary, definitions = stored.summary, stored.definitions
    counts, extras = summary.counts(), Counter[str]()
    topics: dict[tuple[str, str], dict[str, Any]] = {}
    for number in sorted({*range(len(definitions))} - stored.repeated()):
        each = definitions[number]
        if each.role == Role.EXTRA:
            extras[each.name] += counts[number]
        elif each.role == Role.CHANNEL and (
            counts[number] or not stored.promise.flags & SOME_TOPICS
        ):
            kind = schema_of(each, definitions).name
            points = 0 if wire_of(each, definitions) else None
            new = {"topic": each.name, "type": kind, "messages": 0, "points": points, "bytes": 0}
            row = topics.setdefault((each.name, kind), new)
            row["messages"] += counts[number]
            row["bytes"] += summary.sizes[number]
            if row["points"] is not None:
                row["points"] += summary.points[number]
    rows, (start, end) = [topics[key] for key in sorted(topics)], summary.span()
    messages, lost = sum(row["messages"] for row in rows), given_up(stored)
    duration = (end - start) / SECOND
    return {
        "contents": f"{plural(messages, 'message')} on {plural(len(rows), 'topic')}",
        "lossless": not lost,
        "given_up": lost,
        "start": start,
        "duration": duration,
        "messages": messages,
        "points": sum(row["points"] or 0 for row in rows),
        "attachments": extras[ATTACHMENT],
        "metadata": extras[METADATA],
        "topics": rows,
    }


def given_up(stored: StoredRecording) -> list[str]:
    return [*stored.bundle.head.given_up, *[CUT_OFF] * bool(stored.summary.faults)]
