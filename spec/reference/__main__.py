"""Decodes an .osq file, and prints what it holds and the SHA-256 of its canonical form."""

import argparse
import sys
from pathlib import Path

from .basic import Refusal
from .container import Cloud
from .results import decode, digest


def main() -> None:
    parser = argparse.ArgumentParser("python -m spec.reference", description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--level", type=int, choices=range(49), metavar="N", help="a coarse level")
    arguments = parser.parse_args()
    try:
        result = decode(arguments.file.read_bytes(), arguments.level)
    except OSError as error:
        sys.exit(str(error))
    except Refusal as refusal:
        sys.exit(f"{refusal.reason}: {refusal}")
    if isinstance(result, Cloud):
        arrays = [("positions", result.positions), *result.attributes.items()]
    else:
        arrays = [("symbols", result)]
    for name, array in arrays:
        print(f"{name}: {array.dtype} {array.shape}\n{array}")
    print(digest(result))


main()
