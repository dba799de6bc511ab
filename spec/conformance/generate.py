"""Adds the conformance files that are missing: `python -m spec.conformance.generate`.

A file that exists is frozen with its manifest entries, so that a change to the encoder or the
decoder cannot change what is expected.
"""

import json
from itertools import chain
from pathlib import Path

import osq

from ..reference.results import digest
from . import clouds, edits, product

FOLDER = Path(__file__).parent
MANIFEST = FOLDER / "manifest.json"

# Coarse levels to list: in the trunk, in the branches, and past the levels that a file stores.
LEVELS = {
    "fast-sweep": [1, 6],
    "fast-survey": [3, 6],
    "branches": [2, 4],
    "lossless-survey-fast": [2, 8],
    "lossy-survey-depth": [5],
    "deep-grid": [25],
    "nan-rows": [12],
    "centres-finer": [8],
    "source-las": [1],
    "source-ply": [4],
    "prefix": [5],
}


def main() -> None:
    cases = chain(clouds.geometry(), clouds.points(), clouds.sources())
    files = {name: osq.encode(cloud, **options) for name, cloud, options in cases}
    files |= dict(clouds.classification_files())
    files |= dict(edits.valid(files))
    everything = [(name, data, None) for name, data in files.items()]

    entries = json.loads(MANIFEST.read_text()) if MANIFEST.exists() else []
    for name, data, reason in chain(everything, edits.invalid(files)):
        file = f"{'invalid' if reason else 'valid'}/{name}.osq"
        if any(entry["file"] == file for entry in entries):
            continue
        (FOLDER / file).parent.mkdir(exist_ok=True)
        (FOLDER / file).write_bytes(data)
        result = {"error": reason} if reason else {"sha256": digest(product.decode(data))}
        entries.append({"file": file, **result})
        for level in LEVELS.get(name, []):
            sha256 = digest(product.decode(data, level))
            entries.append({"file": file, "level": level, "sha256": sha256})
    MANIFEST.write_text("[\n" + ",\n".join(map(json.dumps, entries)) + "\n]\n")


if __name__ == "__main__":
    main()
