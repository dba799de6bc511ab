"""Where files live: local paths, fsspec URLs and pipes. Outputs appear whole or not at all."""

from osq.io.storage.inputs import (
    Readable,
    exists,
    is_folder,
    is_stream,
    local_copy,
    open_blob,
    unchanged,
)
from osq.io.storage.locations import (
    PIPE,
    Location,
    beside,
    identity,
    is_osq,
    is_url,
    join,
    name_of,
    relative_to,
)
from osq.io.storage.outputs import (
    check_output,
    is_partial,
    keep_private,
    output,
    output_folder,
    remove,
    remove_partials,
)
from osq.io.storage.remote import REQUESTS_AT_ONCE
from osq.io.storage.trees import Entry, EntryKind, entry_of, files_under, walk

__all__ = [
    "PIPE",
    "REQUESTS_AT_ONCE",
    "Entry",
    "EntryKind",
    "Location",
    "Readable",
    "beside",
    "check_output",
    "entry_of",
    "exists",
    "files_under",
    "identity",
    "is_folder",
    "is_osq",
    "is_partial",
    "is_stream",
    "is_url",
    "join",
    "keep_private",
    "local_copy",
    "name_of",
    "open_blob",
    "output",
    "output_folder",
    "relative_to",
    "remove",
    "remove_partials",
    "unchanged",
    "walk",
]
