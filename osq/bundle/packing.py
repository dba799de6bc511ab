"""Bytes through zstd, as a frame without its magic number."""

import zstandard

from osq.errors import DamagedFileError, LimitError

MAX_PLAIN_BYTES = 1 << 31
_FRAME_MAGIC = b"\x28\xb5\x2f\xfd"
_BEST_RATIO = 1 << 15  # A block of 128 KiB takes at least four bytes.
_WINDOW_LOG = 27
_FAR = 1 << 19  # Repeats beyond this are missed without the long-distance matcher.


def pack(data: bytes, level: int, dictionary: bytes = b"") -> bytes:
    """`dictionary` acts as bytes that came just before `data`."""
    if len(data) > MAX_PLAIN_BYTES:
        raise LimitError(f"{len(data):,} bytes in one piece; the limit is {MAX_PLAIN_BYTES:,}")
    reach = len(data) + len(dictionary)
    far = {"window_log": min(reach.bit_length(), _WINDOW_LOG), "enable_ldm": True}
    settings = zstandard.ZstdCompressionParameters.from_level(
        level, source_size=len(data), dict_size=len(dictionary), **(far if reach > _FAR else {})
    )
    compressor = zstandard.ZstdCompressor(compression_params=settings, dict_data=_raw(dictionary))
    return compressor.compress(data)[len(_FRAME_MAGIC) :]


def unpack(
    packed: bytes, dictionary: bytes = b"", limit: int = MAX_PLAIN_BYTES, due: int | None = None
) -> bytes:
    """`due` is the size that the result must have, if the caller knows it."""
    frame = _FRAME_MAGIC + packed
    try:
        size = zstandard.frame_content_size(frame)
        if size > limit:
            raise LimitError(f"compressed bytes claim to be {size:,}; the limit is {limit:,}")
        if not 0 <= size <= _BEST_RATIO * len(packed) or due not in (None, size):
            raise DamagedFileError("the file is damaged: compressed bytes misstate their size")
        return zstandard.ZstdDecompressor(_raw(dictionary)).decompress(frame)
    except zstandard.ZstdError as error:
        raise DamagedFileError(f"the file is damaged: {error}") from error


def _raw(dictionary: bytes) -> zstandard.ZstdCompressionDict | None:
    if not dictionary:
        return None
    return zstandard.ZstdCompressionDict(dictionary, zstandard.DICT_TYPE_RAWCONTENT)
