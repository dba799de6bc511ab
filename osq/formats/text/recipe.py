"""What turns values into the very text that they were read from. spec/metadata.md has the layout.

A row is cells with a gap after each. Every cell and gap of a block takes one of a few forms, or
is patched, so any text comes back, and regular text costs only its forms.
"""

import json
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import BinaryIO

import numpy as np
import zstandard

from osq.cloud import PointCloud
from osq.container import Cursor, sized, varint
from osq.errors import DamagedFileError, LimitError
from osq.formats import limits
from osq.formats.chunking import Dispenser
from osq.formats.text.cells import Cells, joined
from osq.formats.text.forms import Form, Gaps, Slot, Values, Words

#: Each column of the text: its numbers, or its words.
Contents = Sequence[np.ndarray | Cells]
_PATCHED = _LONGEST_KEPT = 255
_MOST_FORMS = 24
_SAMPLE = 96
_ALL = slice(None)
_LENGTH = np.dtype("<u4")
_MOST_CELLS = 1 << 22  # In a block: more than its bytes, and the cells that pad its rows.
_MOST_ROW_BYTES = 1 << 24  # In a block. The readers' blocks have an eighth of this.
_MOST_EXCEPTION_BYTES = 1 << 26  # More than what a block of nothing but patches needs.
_WHAT = "the recipe of the text"


class Recorder:
    def __init__(self) -> None:
        self._blocks = bytearray()
        self._checksum = 0

    def add(self, text: np.ndarray, cells: Sequence[Cells] = (), contents: Contents = ()) -> None:
        """The next stretch of text, with the spans of its columns and what was read from them."""
        self._checksum = zlib.crc32(text.data, self._checksum)
        count = len(cells[0]) if cells else 0
        lead = text[: cells[0].starts[0]] if count else text
        self._blocks += varint(count) + sized(lead.tobytes())
        if count:
            following = [column.starts for column in cells[1:]]
            following.append(np.append(cells[0].starts[1:], len(text)))
            gaps = [Cells(text, c.stops, stops) for c, stops in zip(cells, following, strict=True)]
            slots = [*map(_slot, contents), *_gaps(cells)]
            forms, exceptions = zip(*map(_described, slots, [*cells, *gaps]), strict=True)
            plain = b"".join(exceptions)
            self._blocks += sized(json.dumps(forms, separators=(",", ":")))
            self._blocks += sized(zstandard.compress(plain, 6) if plain.strip(b"\0") else b"")
        limits.check("the spelling of the text", len(self._blocks), limits.MAX_METADATA_BYTES)

    def recipe(self) -> bytes:
        return self._checksum.to_bytes(4, "little") + self._blocks


def restore(
    file: BinaryIO,
    recipe: bytes,
    chunks: Iterable[PointCloud],
    contents_of: Callable[[PointCloud], Contents],
) -> None:
    cursor, dispenser, checksum = Cursor(recipe, _WHAT), Dispenser(chunks), 0
    stated = int.from_bytes(cursor.take(4), "little")
    while not cursor.at_end:
        count, lead, rows = cursor.count("rows", _MOST_CELLS), cursor.sized(), memoryview(b"")
        if count:
            contents = contents_of(dispenser.take(count))
            try:
                rows = _rows(contents, json.loads(cursor.sized()), cursor.sized())
            except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
                raise DamagedFileError(f"{_WHAT} is malformed") from error
        file.writelines([lead, rows])
        checksum = zlib.crc32(rows, zlib.crc32(lead, checksum))
    dispenser.finish()
    if checksum != stated:
        raise DamagedFileError(f"{_WHAT} does not go with these points")


def _slot(content: np.ndarray | Cells) -> Slot:
    return Words(content) if isinstance(content, Cells) else Values(content)


def _gaps(cells: Sequence[Cells]) -> list[Slot]:
    lengths = [column.lengths for column in cells]
    return list(map(Gaps, lengths, [*lengths[1:], np.append(lengths[0][1:], 0)]))


def _spread(rows: np.ndarray) -> np.ndarray:
    """A sample. Its steps are uneven, so that it follows no period of the data."""
    if len(rows) <= _SAMPLE:
        return rows
    return rows[np.sort(np.arange(_SAMPLE) * 0.6180339887 % 1 * len(rows)).astype(np.intp)]


def _misses(slot: Slot, form: Form, actual: Cells, rows: np.ndarray) -> tuple[np.ndarray, int]:
    """The rows that a form spells wrongly, and how many bytes it gets right."""
    which = _ALL if len(rows) == len(actual) else rows
    wanted, spelled = actual[which], slot.spelled(form, which)
    shared = wanted.shared_with(spelled)
    return rows[(shared != wanted.lengths) | (shared != spelled.lengths)], int(shared.sum())


def _best_form(slot: Slot, actual: Cells, sample: np.ndarray) -> Form:
    scored = []
    for form in slot.guesses(actual[sample].texts(), sample):
        wrong, shared = _misses(slot, form, actual, sample)
        if not len(wrong):
            return form
        scored.append(((len(wrong), -shared), form))
    return min(scored, key=lambda pair: pair[0])[1]


def _described(slot: Slot, actual: Cells) -> tuple[list[Form], bytes]:
    """A slot's forms; and each row's choice among them, followed by the patches."""
    forms: list[Form] = []
    left, choices = np.arange(len(actual)), np.zeros(len(actual), np.uint8)
    while len(left) and len(forms) < _MOST_FORMS:
        form = _best_form(slot, actual, _spread(left))
        wrong, _ = _misses(slot, form, actual, left)
        if len(wrong) and not forms:  # What the sample lacked may show one form for all.
            other = _best_form(slot, actual, np.union1d(_spread(left), _spread(wrong)))
            fewer = _misses(slot, other, actual, left)[0] if other != form else wrong
            form, wrong = (other, fewer) if len(fewer) < len(wrong) else (form, wrong)
        if forms and len(left) - len(wrong) < max(8, len(left) / 32):
            break
        forms.append(form)
        left, choices[wrong] = wrong, len(forms)
    if not len(left):
        return forms, sized(choices.tobytes().rstrip(b"\0"))
    choices[left], wanted = _PATCHED, actual[left]
    kept = np.minimum(wanted.shared_with(slot.spelled(forms[0], left)), _LONGEST_KEPT)
    tails = joined([Cells(wanted.data, wanted.starts + kept, wanted.stops)])
    patches = kept.astype(np.uint8), tails.lengths.astype(_LENGTH), tails.data
    return forms, sized(choices.tobytes().rstrip(b"\0")) + b"".join(p.tobytes() for p in patches)


def _rows(contents: Contents, forms: list[list[Form]], packed: bytes) -> memoryview:
    width = len(contents)
    if len(forms) != 2 * width or width * len(contents[0]) > _MOST_CELLS:
        raise ValueError("the wrong size")
    try:
        plain = zstandard.ZstdDecompressor().stream_reader(packed).read(_MOST_EXCEPTION_BYTES)
    except zstandard.ZstdError as error:
        raise ValueError(error) from error
    exceptions = Cursor(plain or bytes(len(forms)), _WHAT)
    cells = [_spelled(_slot(c), f, exceptions) for c, f in zip(contents, forms, strict=False)]
    gaps = [_spelled(g, f, exceptions) for g, f in zip(_gaps(cells), forms[width:], strict=True)]
    if sum(int(part.lengths.sum()) for part in (*cells, *gaps)) > _MOST_ROW_BYTES:
        raise LimitError(f"{_WHAT} has a block of over {_MOST_ROW_BYTES:,} bytes")
    return joined([part for pair in zip(cells, gaps, strict=True) for part in pair]).data.data


def _spelled(slot: Slot, forms: list[Form], exceptions: Cursor) -> Cells:
    cells, choices = slot.spelled(forms[0], _ALL), np.frombuffer(exceptions.sized(), np.uint8)
    if len(forms) > _MOST_FORMS or choices[choices != _PATCHED].max(initial=0) >= len(forms):
        raise ValueError("no such form")
    if len(choices) > len(cells):
        raise ValueError("no such row")
    for number, form in enumerate(forms[1:], 1):
        rows = np.flatnonzero(choices == number)
        cells = cells.replaced(rows, slot.spelled(form, rows))
    if not len(rows := np.flatnonzero(choices == _PATCHED)):
        return cells
    kept, heads = np.frombuffer(exceptions.take(len(rows)), np.uint8), cells[rows]
    lengths = np.frombuffer(exceptions.take(len(rows) * _LENGTH.itemsize), _LENGTH).astype(np.int64)
    if (kept > heads.lengths).any():
        raise ValueError("a patch keeps more than there is")
    heads = Cells(heads.data, heads.starts, heads.starts + kept)
    tails = Cells.packed(exceptions.take(int(lengths.sum())), lengths)
    return cells.replaced(rows, joined([heads, tails]))
