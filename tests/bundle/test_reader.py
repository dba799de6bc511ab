"""A bundle's index is trusted no further than its limits."""

import io

from osq.bundle.framing import MAX_OUTLINE_BYTES, Group, Head
from osq.bundle.reader import Bundle
from osq.bundle.writer import Writer
from osq.container import Reader, sized


def test_an_index_with_an_overlong_outline_is_passed_over_unparsed(monkeypatch):
    writer = Writer(file := io.BytesIO(), Head("file"))
    writer.add(1, [b"part"])
    writer._outlines = sized(bytes(MAX_OUTLINE_BYTES + 1))
    writer.finish()
    parsed, parse = [], Group.outlined
    monkeypatch.setattr(Group, "outlined", lambda at, data: parsed.append(data) or parse(at, data))
    bundle = Bundle(Reader(file.getvalue()))
    assert (bundle.summary, bundle.part(bundle.groups[0], 0)) == (None, b"part")
    assert max(map(len, parsed)) <= MAX_OUTLINE_BYTES
