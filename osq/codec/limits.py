"""The most that a file may hold. Encoder and decoder both refuse more."""

#: Merging sorted runs keeps a table that grows with the square of this.
MAX_POINTS = 1 << 32
#: A chunk is decoded in memory, so its points and their stored bytes are bounded.
MAX_CHUNK_POINTS = 1 << 21
MAX_CHUNK_BYTES = 1 << 26
MAX_BRANCHES = 1 << 17
MAX_FIELDS = 1024
MAX_POINT_BYTES = 1 << 15
MAX_METADATA_BYTES = 1 << 29

# What keeps osq itself under 1.5 GB on any number of cores.
BRANCHES_AT_ONCE = 8
#: The tabled coder holds several columns of eight bytes for each byte of a chunk.
TABLED_CHUNK_BYTES = 1 << 24
RUNS_AT_ONCE = 3
#: Encoding takes about 600 bytes per point, and more for wide ones.
POINTS_AT_ONCE = 1 << 21
BYTES_AT_ONCE = 1 << 27
