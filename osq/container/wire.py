"""Numbers and strings as bytes, and the one bounds-checked way to read them back."""

from osq.errors import DamagedFileError, LimitError

_MAX_VARINT_BYTES = 9  # 63 bits, so every number fits an int64.


def varint(*numbers: int) -> bytes:
    """Unsigned numbers at seven bits per byte, low bits first."""
    coded = bytearray()
    for number in numbers:
        while number > 127:
            coded.append((number & 127) | 128)
            number >>= 7
        coded.append(number)
    return bytes(coded)


def sized(data: bytes | str) -> bytes:
    """Bytes, or text as UTF-8, after their length."""
    data = data.encode() if isinstance(data, str) else data
    return varint(len(data)) + data


class Cursor:
    """Reads fields in turn from `data`, which errors call `what`."""

    def __init__(self, data: bytes, what: str) -> None:
        self._data = data
        self.what = what
        self.position = 0

    @property
    def at_end(self) -> bool:
        return self.position == len(self._data)

    def take(self, length: int) -> bytes:
        start, self.position = self.position, self.position + length
        if self.position > len(self._data):
            raise DamagedFileError(f"{self.what} ends too early")
        return self._data[start : self.position]

    def rest(self) -> bytes:
        return self.take(len(self._data) - self.position)

    def varint(self) -> int:
        number = 0
        for place in range(_MAX_VARINT_BYTES):
            (byte,) = self.take(1)
            number |= (byte & 127) << (7 * place)
            if byte < 128:
                return number
        raise DamagedFileError(f"{self.what} holds an overlong number")

    def count(self, things: str, limit: int) -> int:
        """A varint that counts `things`, of which there may be `limit`."""
        number = self.varint()
        if number > limit:
            raise LimitError(f"{self.what} claims {number:,} {things}; the limit is {limit:,}")
        return number

    def sized(self) -> bytes:
        return self.take(self.varint())

    def text(self) -> str:
        try:
            return self.sized().decode()
        except UnicodeDecodeError:
            raise DamagedFileError(f"{self.what} holds text that is not UTF-8") from None
