"""The envelope of every .osq file: a header, sections and checksums. It knows nothing of points."""

from osq.container.layout import Kind, Section
from osq.container.reader import Reader
from osq.container.spool import Blob, FileSpan, Spool
from osq.container.wire import Cursor, sized, varint
from osq.container.writer import pieces

__all__ = [
    "Blob",
    "Cursor",
    "FileSpan",
    "Kind",
    "Reader",
    "Section",
    "Spool",
    "pieces",
    "sized",
    "varint",
]
