"""What an .osq file is called, given its original; and the other way round."""

import os
from collections import Counter
from collections.abc import Collection, Mapping
from hashlib import sha256
from itertools import chain, count

from osq.io import storage
from osq.jobs.originals import format_of

_LONGEST_STEM = 240  # Bytes. Most file systems allow a name 255.


def without_format(name: str) -> str:
    """COPC is LAZ by another name, so `a.copc.laz` keeps its `.copc`."""
    format = (format_of(name) or "").removeprefix("copc.")
    return name[: -len(format) - 1] if format else name


def short_name(name: str) -> str:
    return _legal(without_format(name)) + ".osq"


def full_name(name: str) -> str:
    return _legal(name) + ".osq"


def coded_names(
    clouds: Collection[str],
    others: Collection[str],
    known: Mapping[str, str],
    taken: Collection[str],
) -> dict[str, str]:
    """For the files of one folder. `known` names stand, and `taken` ones are avoided.

    A cloud drops its extension unless it then shares its name. Letter case tells no names apart.
    """
    names = {name: known[name] for name in (*clouds, *others) if name in known}
    used = {name.casefold() for name in chain(known.values(), taken)}
    wanted = Counter(short_name(name).casefold() for name in clouds if name not in names)
    shortened = {name for name in clouds if wanted[short_name(name).casefold()] == 1}
    for name in sorted({*clouds, *others} - names.keys(), key=lambda n: (n not in shortened, n)):
        numbered = (f"{_legal(name)}.{number}.osq" for number in count(2))
        choices = chain([short_name(name)] * (name in shortened), [full_name(name)], numbered)
        names[name] = next(choice for choice in choices if choice.casefold() not in used)
        used.add(names[name].casefold())
    return names


def decoded_name(coded: str, format: str, tag: str = "") -> str:
    """`a.osq` and `a.las.osq` both give `a.las`, or with a tag such as `a.decoded.las`."""
    stem = coded[: -len(".osq")] if storage.is_osq(coded) else coded
    for ending in (format, format.removesuffix(".laz")) if format else ():
        if stem.lower().endswith(f".{ending.lower()}"):
            stem = stem[: -len(ending) - 1]
            break
    return ".".join([stem, *filter(None, (tag, format))])


def _legal(stem: str) -> str:
    if storage.is_partial(stem):  # Or the output would pass for an unfinished one.
        stem = f"_{stem}"
    if len(raw := os.fsencode(stem)) <= _LONGEST_STEM:
        return stem
    return f"{raw[: _LONGEST_STEM - 20].decode(errors='ignore')}-{sha256(raw).hexdigest()[:16]}"
