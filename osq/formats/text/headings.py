"""What the names of a table's columns mean."""

import re
from collections.abc import Sequence

from osq import fields
from osq.formats import columns

_AXIS_WORDS = (
    {"x", "easting", "east", "e", "longitude", "lon", "long", "lng", "rechtswert"},
    {"y", "northing", "north", "n", "latitude", "lat", "hochwert"},
    {"z", "elevation", "elev", "height", "h", "altitude", "alt", "höhe"},
)
# With one of these, an axis's word names something else: `normal_x`, `Std Z`, `Rod Height`.
_OTHER_WORDS = {
    "normal", "vel", "velocity", "delta", "residual", "err", "error", "sigma", "sd", "std",
    "stdev", "stddev", "dev", "deviation", "rms", "acc", "accuracy", "precision", "quality",
    "antenna", "instrument", "pole", "prism", "reflector", "rod",
}  # fmt: skip
_ANGLE_WORDS = {"longitude", "lon", "long", "lng", "latitude", "lat", "deg", "degree", "degrees"}
_LABEL_WORDS = {"id", "point", "pt", "p", "pn", "name", "no", "nr", "code", "station", "label"}
_MEASURES = ("intensity", *fields.COLOURS, "gps_time", *fields.NORMALS)
# Names from LAS as CloudCompare writes them; then any word with what continues it.
_PHRASE = re.compile(
    r"(?i:number of returns|return number|scan direction(?: flag)?|scan angle(?: rank)?|user data"
    r"|(?:flightline|edge of flight) (?:edge|line)|point source id|gps time)(?!\S)"
    r"|\S+(?: [(\[][^)\]]{0,80}[)\]])?"
)


def _words(label: str) -> list[str]:
    return re.findall(r"[^\W_]+", label.lower())


def axes(labels: Sequence[str]) -> tuple[int, ...]:
    """Which columns are x, y and z, as in `X`, `x (m)`, `pos_x` or `Easting`; or nothing."""
    return _places(labels, 3)


def plane(labels: Sequence[str]) -> tuple[int, ...]:
    """Which columns are x and y; or nothing."""
    return _places(labels, 2)


def _places(labels: Sequence[str], count: int) -> tuple[int, ...]:
    words = [_words(re.sub(r"[(\[].*", "", label)) for label in labels]
    words = [[] if _is_other(parts) else parts for parts in words]
    found = []
    for axis, known in zip(columns.AXES[:count], _AXIS_WORDS, strict=False):
        plain = [i for i, parts in enumerate(words) if parts == [axis]]
        alone = [i for i, parts in enumerate(words) if len(parts) == 1 and parts[0] in known]
        within = [i for i, parts in enumerate(words) if known.intersection(parts) - {"e", "n", "h"}]
        matches = plain or alone or within
        if not matches or (len(matches) > 1 and not plain):
            return ()
        found.append(matches[0])
    return tuple(found) if len(set(found)) == count else ()


def _is_other(words: list[str]) -> bool:
    """A normal height is a point's own, and so is a target's x; a target's height is its pole's."""
    if words == ["normal", "height"]:
        return False
    return words == ["target", "height"] or not _OTHER_WORDS.isdisjoint(words)


def name_degrees(labels: Sequence[str]) -> bool:
    """Whether x and y are named as angles."""
    found = axes(labels)
    return bool(found) and all(
        _ANGLE_WORDS.intersection(_words(labels[i])) or "°" in labels[i] for i in found[:2]
    )


def is_label(name: str) -> bool:
    """Whether a column tells points apart, so that 1.1 and 1.10 differ."""
    words = _words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return bool(words) and (words[-1] in _LABEL_WORDS or words == ["point", "number"])


def is_measure(name: str) -> bool:
    return any(fields.find(usual, [name]) for usual in _MEASURES)


def regrouped(words: list[str], width: int) -> list[str]:
    """`width` names from more words, where blanks separate both; or nothing.

    If that cannot be told, the columns from the first unfamiliar word on stay unnamed.
    """
    names = _PHRASE.findall(" ".join(words))
    if len(names) > width and not names[0].islower():
        joined: list[str] = []
        for name in names:
            if len(joined) > 3 and name.islower():
                joined[-1] += " " + name
            else:
                joined.append(name)
        names = joined if len(joined) == width else names
    if len(names) == width:
        return names if axes(names) else []
    if sorted(axes(names[:3])) != [0, 1, 2]:
        return []
    known = next((i for i in range(3, len(names)) if not is_measure(names[i])), len(names))
    return (names[:known] + [""] * width)[:width] if known > 3 else []


def field_names(labels: Sequence[str], found: tuple[int, ...]) -> tuple[str, ...]:
    """x, y and z for the axes, and valid text unlike those for the others."""
    others = [
        label.encode(errors="surrogateescape").decode(errors="replace") or f"column{index + 1}"
        for index, label in enumerate(labels)
        if index not in found
    ]
    rest = iter(columns.unique([*columns.AXES, *others])[3:])
    return tuple(
        columns.AXES[found.index(index)] if index in found else next(rest)
        for index in range(len(labels))
    )
