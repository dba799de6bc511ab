"""points.md, "The counted coder" and "Lists"."""

import math

from .arithmetic import PADDING, mix
from .basic import Cursor, require, wrap
from .entropy import RangeDecoder
from .fields import Step
from .fits import ShortFit, terms
from .segments import FAR, NEAR, NEXT_FAR, NEXT_NEAR, Layout, Segment


def read_list(cursor: Cursor, most: int, predictor: int = 0, symbol_bits: int = 0) -> list[int]:
    count = cursor.varint()
    require(count <= most, "a list is too long")
    step = Step([], predictor=predictor, symbol_bits=symbol_bits)
    return CountedCoder(RangeDecoder(cursor.sized()), step, Segment(count, Layout())).column()


def likelier(x: int) -> int:
    odds = (64 + x % 64) << (x // 64)
    return min(65536 * odds // (odds + 64), 65535)


class CountedCoder:
    def __init__(self, decoder: RangeDecoder, step: Step, segment: Segment) -> None:
        self.decoder, self.step, self.segment = decoder, step, segment
        self.slots = 2 ** min(max(segment.rows.bit_length() + 3, 12), 16 + 3 * step.thorough)
        self.weight, self.evidence = [0] * self.slots, [0] * self.slots
        self.starts: list[int] = []
        self.c = [0] * segment.rows
        self.keys = [segment.codes(number) for number in step.keys]
        self.v = [segment.places(number) for number in step.parents]
        self.recall = [0] * 16384
        self.fit = ShortFit()
        self.history = self.spread = self.miss = self.phase = 0

    def decide(self, node: int) -> int:
        weight, evidence = self.weight, self.evidence
        used = [(start + node) % self.slots for start in self.starts]
        x = min(max(sum(weight[slot] for slot in used) >> 10, -1024), 1023)
        chance = likelier(x) if x >= 0 else 65536 - likelier(-1 - x)
        y = self.decoder.bit(chance)
        news = (chance * (65536 - chance) >> 16) * len(used)
        for slot in used:
            evidence[slot] = min(evidence[slot] + news, 2**22)
            rate = (3 << 25) // ((evidence[slot] >> 12 << 12) + 24576)
            weight[slot] = wrap(weight[slot] + (((y << 16) - chance) * rate + 512 >> 10), 32)
        return y

    def symbol(self, expected: int) -> int:
        e = expected % 2**self.step.symbol_bits
        if self.decide(-1 - e):
            return e
        node = 1
        for _ in range(self.step.symbol_bits):
            node = 2 * node + self.decide(node)
        return node - 2**self.step.symbol_bits

    def difference(self) -> int:
        n = max((self.spread + 128) >> 8, 1)
        if self.decide(2 * n):
            while n < 64 and self.decide(2 * n + 3):
                n += 1
        else:
            n -= 1
            while n > 0 and not self.decide(2 * n + 1):
                n -= 1
        if n == 0:
            return 0
        negative = self.decide(1 - 16 * n)
        node, size, rest = 2 + negative, 1, n - 1
        while rest > 0 and node < 4 + 4 * self.step.thorough:
            y = self.decide(node - 16 * n)
            node, size, rest = 2 * node + y, 2 * size + y, rest - 1
        while rest > 0:
            k = min(rest, 12)
            size, rest = size << k | self.decoder.uniform(2**k), rest - k
        return -size if negative else size

    def column(self) -> list[int]:
        """The codes, without padding."""
        segment, c = self.segment, self.c
        gaps = segment.codes(self.step.gaps)
        repeated, block_chance = 0, [32768, 32768]
        for i in range(PADDING, segment.rows):
            if (i - PADDING) % 64 == 0:
                p = block_chance[repeated]
                y = self.decoder.bit(p)
                block_chance[repeated] = p + ((65535 - p) >> 4) if y else p - (p >> 4)
                repeated = y
            if repeated or gaps[i]:
                c[i], segment.hint[i] = c[i - 1], 0
            else:
                self.row(i)
        return c[PADDING:]

    def contexts(self, i: int, g: int) -> list[tuple[int, int, int]]:
        c, segment, spread = self.c, self.segment, self.spread
        key0, key1, key2 = self.keys
        last, key, hint = c[i - 1], key0[i], segment.hint[i]
        k = segment.kind[i] + 4 * segment.kind[i - 1]
        changes = (key != key0[i - 1]) + 2 * (key1[i] != key1[i - 1])
        near, far = c[g], c[i - 2]
        if segment.link:
            link = segment.link[i]
            near = c[link[NEAR]] ^ c[link[NEXT_NEAR]] << 16
            far = c[link[FAR]] ^ c[link[NEXT_FAR]] << 16
        if self.step.symbol_bits:
            return [
                (last, self.phase, key),
                (self.history & 0xFFFFFFFF, k, changes),
                (key, key1[i], key2[i]),
                (last, key0[i - 1], key),
                (self.history, 0, 0),
                (near, far, 0),
            ]
        return [
            (spread >> 7, k, key),
            (hint, k, self.miss),
            (key, key1[i], key2[i]),
            (last, 0, 0),
            (spread >> 6, 0, 0),
            (hint, spread >> 7, changes),
        ]

    def row(self, i: int) -> None:
        c, segment, step = self.c, self.segment, self.step
        last = c[i - 1]
        g = segment.guide[i] if segment.guide else i - 1
        contexts = self.contexts(i, g)[: 6 if step.thorough else 2]
        self.starts = [mix(0, j, *values) >> 40 for j, values in enumerate(contexts, 1)]

        entry = (self.keys[0][i] if step.predictor == 5 else last) % 16384
        if step.predictor < 4:
            expected = (0, last, c[segment.akin[i]], c[g])[step.predictor]
        elif step.predictor == 4:
            t = terms(self.v, 3, i, g, 1 - segment.kind[i] % 2)
            s = self.fit.predict(t)
            expected = wrap(c[g] + math.floor(s + 0.5), 64)
        else:
            expected = self.recall[entry]

        c[i] = self.symbol(expected) if step.symbol_bits else wrap(expected + self.difference(), 64)

        if step.predictor == 4:
            d = float(wrap(c[i] - c[g], 64))
            self.fit.learn(t, d, d - s)
        self.recall[entry] = c[i]
        n = segment.hint[i] = wrap(c[i] - expected, 64).bit_length()
        self.miss = n if c[i] >= expected else -n
        self.spread += (256 * n - self.spread) >> 2
        self.history = wrap(self.history << 8 | ((c[i] ^ c[i] >> 8) & 255), 64)
        self.phase = min(self.phase + 1, 64) if c[i] == last and self.phase + 1 != last else 0
