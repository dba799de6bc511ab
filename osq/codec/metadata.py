"""A source's metadata and coordinate system, compressed."""

import lzma
import zlib

from osq.cloud import Source
from osq.codec.limits import MAX_METADATA_BYTES
from osq.container import Cursor, sized, varint
from osq.errors import DamagedFileError, LimitError

# Deflate can start from the frame, which a header repeats. LZMA is better on a mesh's faces.
_LONGEST_DEFLATED = 1 << 15
_LZMA = [{"id": lzma.FILTER_LZMA2, "dict_size": 1 << 23}]
_BARE_DEFLATE = -15


def pack(source: Source, known: Source) -> bytes:
    """`source` for a reader that already has `known`."""
    plain = _plain(source)
    if len(plain) > MAX_METADATA_BYTES:
        raise LimitError(
            f"the source has {len(plain):,} bytes besides its points; "
            f"the limit is {MAX_METADATA_BYTES:,}"
        )
    if len(plain) > _LONGEST_DEFLATED:
        return varint(len(plain)) + lzma.compress(plain, lzma.FORMAT_RAW, filters=_LZMA)
    deflater = zlib.compressobj(9, wbits=_BARE_DEFLATE, zdict=_plain(known))
    return varint(len(plain)) + deflater.compress(plain) + deflater.flush()


def unpack(stream: bytes, known: Source) -> Source:
    """The inverse of `pack`."""
    cursor = Cursor(stream, "the source's metadata")
    length = cursor.count("bytes", MAX_METADATA_BYTES)
    inflater = (
        lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=_LZMA)
        if length > _LONGEST_DEFLATED
        else zlib.decompressobj(_BARE_DEFLATE, zdict=_plain(known))
    )
    try:
        plain = inflater.decompress(cursor.rest(), length + 1)
    except (lzma.LZMAError, zlib.error) as error:
        raise DamagedFileError(f"{cursor.what} is malformed: {error}") from error
    if len(plain) != length:
        raise DamagedFileError(f"{cursor.what} has the wrong length")
    cursor = Cursor(plain, cursor.what)
    return Source(known.format, crs=cursor.text(), metadata=cursor.rest())


def _plain(source: Source) -> bytes:
    return sized(source.crs) + source.metadata
