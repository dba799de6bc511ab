"""container.md, "Basic types", and the ways in which a file can be refused."""

import zlib
from typing import Literal

import numpy as np

Reason = Literal["foreign", "damaged", "unsupported", "model", "limit"]

TYPES = [np.dtype(code) for code in "i1 u1 <i2 <u2 <i4 <u4 <i8 <u8 <f2 <f4 <f8 ?".split()]  # noqa: SIM905


class Refusal(Exception):
    """The file is not decoded; conformance/README.md explains each `reason`."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def require(condition: object, fault: str, reason: Reason = "damaged") -> None:
    if not condition:
        raise Refusal(reason, fault)


def at_most(number: int, limit: int, what: str) -> int:
    require(number <= limit, f"{what}: {number} is over the limit of {limit}", "limit")
    return number


def wrap(number: int, bits: int) -> int:
    """The number as two's complement of that many bits."""
    half = 1 << bits - 1
    return (number + half) % (2 * half) - half


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def sized(data: bytes) -> bytes:
    return varint(len(data)) + data


def checksum(data: bytes) -> bytes:
    return zlib.crc32(sized(data)).to_bytes(4, "little")


class Cursor:
    """Reads fields from the front of a string."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0

    @property
    def at_end(self) -> bool:
        return self.at == len(self.data)

    def take(self, size: int) -> bytes:
        require(0 <= size <= len(self.data) - self.at, "a field runs past its end")
        self.at += size
        return self.data[self.at - size : self.at]

    def rest(self) -> bytes:
        return self.take(len(self.data) - self.at)

    def varint(self, longest: int = 9) -> int:
        number = 0
        for place in range(longest):
            (byte,) = self.take(1)
            number |= (byte & 127) << 7 * place
            if byte < 128:
                return number
        raise Refusal("damaged", "a varint is too long")

    def sized(self) -> bytes:
        return self.take(self.varint())

    def text(self) -> str:
        try:
            return self.sized().decode()
        except UnicodeDecodeError:
            raise Refusal("damaged", "a text is not UTF-8") from None

    def crc32(self) -> int:
        return int.from_bytes(self.take(4), "little")
