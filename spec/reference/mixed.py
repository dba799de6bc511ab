"""points.md, "The mixed coder": its loop over rows, and its guesses."""

import math

from .arithmetic import PADDING, Vector, clamp, divide, exp2, log2, offsets, vector
from .entropy import RangeDecoder
from .fields import Column, Step
from .fits import LongFit, ShortFit, terms
from .mixture import Gate, Ruler, decode_mixed
from .segments import FAR, NEAR, NEXT_FAR, NEXT_NEAR, Links, Segment, distance

# `base`, guesses 1 to 15, terms 0 to 14, and the 16 clues.
Guesses = tuple[float, list[float], list[float], list[float]]


def size(g: Vector) -> Vector:
    return log2(2 - clamp(abs(g) * -8, -(2.0**57), 0))


class Axis:
    def __init__(self, column: Column, mixture: int, rows: int) -> None:
        self.ruler = Ruler(column)
        self.codes = [0] * rows
        self.gate = Gate(mixture - 1)
        self.short_fit = ShortFit()
        self.long_fits = [LongFit() for _ in range(4)]
        self.missed = vector(24)
        self.usual = [vector(24)] * 4


class MixedCoder:
    def __init__(
        self, decoder: RangeDecoder, step: Step, segment: Segment, columns: list[Column]
    ) -> None:
        self.decoder, self.step, self.segment = decoder, step, segment
        rows, first = segment.rows, 4 - len(columns)
        self.joint = len(columns) == 3
        self.axes = {first + k: Axis(each, step.mixture, rows) for k, each in enumerate(columns)}
        self.v = [segment.places(number) for number in step.parents[:first]]
        self.v += [[0.0] * rows for _ in columns]
        self.p = self.v[1:] if self.joint else segment.point
        self.links = Links(self.p, segment.layout.spacing)
        self.flat = Links(self.p[:2], segment.layout.spacing)
        self.link = self.links.link if self.joint or not segment.link else segment.link
        self.misses = [[0.0] * 3] * 4
        self.recall = [0.0] * 4096
        self.mean = 0.0
        self.last = self.second = self.third = self.count = self.g = self.older = 0

    def columns(self) -> list[list[int]]:
        """The codes of each column, without padding."""
        segment, link, flat = self.segment, self.link, self.flat.link
        gaps, key0, key1, key2 = map(segment.codes, (self.step.gaps, *self.step.keys))
        for i in range(PADDING, segment.rows):
            last = self.last
            if segment.guide:
                self.g, self.older = segment.guide[i], segment.guide[segment.guide[i]]
            else:
                a, b = link[last][NEAR], link[last][FAR]
                closest = a if distance(self.p, last, a) < distance(self.p, last, b) else b
                self.g = min(closest + 1, i - 1)
                self.older = max(2 * self.g - i, 0)
            if gaps[i]:
                for axis, own in self.axes.items():
                    own.codes[i], self.v[axis][i] = own.codes[last], self.v[axis][self.g]
                if self.joint:
                    link[i], flat[i] = link[i - 1], flat[i - 1]
                continue
            self.count += 1
            kinds = 4 * segment.kind[i] + segment.kind[last]
            cases = (key0[i] ^ key1[i] << 4) % 256, 256 + (16 * key2[i] + kinds) % 256
            for axis in self.axes:
                self.value(axis, i, cases)
            if self.joint:
                self.links.search(i)
            self.last, self.second, self.third = i, last, self.second
        if self.joint:
            segment.link = link
        return [own.codes[PADDING:] for own in self.axes.values()]

    def value(self, axis: int, i: int, cases: tuple[int, int]) -> None:
        own, x, kind = self.axes[axis], self.v[axis], self.segment.kind[i]
        hint, long_fit = self.segment.mixed_hint, own.long_fits[kind]
        rate = 0.016 + 250 / (4000 + self.count)
        slot = math.trunc(self.v[0][i]) % 4096
        t = terms(self.v, axis, i, self.last, 1 - kind % 2)
        short = own.short_fit.predict(t)
        if self.joint and axis == 3:
            self.flat.search(i)
        base, guess, term, clue = (
            self.guesses_for_three(axis, i, short)
            if self.joint
            else self.guesses_for_one(i, short, slot)
        )
        long_terms = offsets([*term, 0.0], 0)
        guess = [base + long_fit.predict(long_terms), *guess]
        u = own.usual[kind]
        apart, clues = size(offsets(guess, guess[0])), size(offsets(clue, 0))
        w, s = own.gate.predict([u, own.missed, hint[i] + 1, apart, clues], cases, self.count)
        w = clamp(w * 2 - u, -4096, 4096)
        w = exp2(clamp(w - w.max(), -20, 0))
        wanted = 2 - u - s
        allowed = clamp(wanted, -60, 6)
        own.codes[i], dw, ds = decode_mixed(self.decoder, own.ruler, guess, w, exp2(allowed))
        own.gate.learn(dw * rate, (ds + clamp(wanted - allowed, -1, 1) * 0.125) * rate, cases)

        x[i] = own.ruler.place(own.codes[i])
        own.missed = hint[i] = size(offsets(guess, x[i]))
        own.usual[kind] = u + clamp(own.missed - u, -64, 1) * 0.125
        d = x[i] - x[self.last]
        own.short_fit.learn(t, d, d - short)
        long_fit.learn(long_terms, x[i] - base, x[i] - guess[0])
        self.misses[axis] = [d - short, self.misses[axis][0], x[i] - guess[0]]
        self.recall[slot] = x[i]
        self.mean = self.mean + (x[i] + 2**-20 - self.mean) * 0.0625

    def guesses_for_one(self, i: int, short: float, slot: int) -> Guesses:
        p, (q, v1, v2, x) = self.p, self.v
        last, akin, radius = self.last, self.segment.akin[i], float(self.step.radius)
        near, next_near, far, next_far, other_far = self.link[i]
        near_wins = distance(p, i, near) <= distance(p, i, far)
        closest, other = (near, far) if near_wins else (far, near)
        base, lowest = x[closest], self.axes[3].ruler.lowest
        root = math.sqrt(max(radius * radius - q[i] * q[i] - v1[i] * v1[i], 0))

        guess = [x[last] + short, *(x[j] for j in (last, self.second, akin, self.g, *self.link[i]))]
        guess += [self.recall[slot], base + (q[i] - q[closest])]
        guess.append(x[last] + (x[far] - x[self.link[last][FAR]]))
        guess += [root, -root] if radius else [self.mean, lowest]

        term = [x[j] - base for j in (other, next_near, next_far, akin, last, other_far)]
        term += [self.mean - base, short]
        term += [parent[j] - parent[closest] for parent in (q, v1, v2) for j in (i, other)]
        term.append(q[next_near] - q[closest])

        clue = [distance(p, i, j) for j in (near, far, next_near, next_far, last)]
        clue += [p[2][i] - p[2][near], p[2][i] - p[2][far], x[last] - lowest, x[far] - lowest]
        clue += [parent[i] - parent[near] for parent in (q, v1, v2)]
        clue += [q[i] - q[j] for j in (far, last, next_near, next_far)]
        return base, guess, term, clue

    def guesses_for_three(self, axis: int, i: int, short: float) -> Guesses:
        v, x, misses, flat = self.v, self.v[axis], self.misses, self.flat.link[i]
        last, second, third, g, older = self.last, self.second, self.third, self.g, self.older
        base, far, near, before = (
            x[last],
            self.link[last][FAR],
            self.link[last][NEAR],
            max(g - 1, 0),
        )
        akin = self.segment.akin[i]
        kin = x[akin] + self.axes[axis].short_fit.predict(terms(v, axis, i, akin, 1))
        one, two, three = far + 1, max(far - 1, 0), far
        if axis == 3:
            one, two, three = flat[FAR], flat[NEXT_FAR], flat[NEAR]
        move = base - x[far] if axis == 1 else v[axis - 1][i] - v[axis - 1][last]

        def slope(j: int) -> float:
            return divide(v[2][j], v[1][j])

        def reach(j: int) -> float:
            return math.sqrt(v[1][j] * v[1][j] + v[2][j] * v[2][j])

        def apart(j: int) -> float:
            return x[j] - base if axis == 1 else distance(v[1:axis], i, j)

        guess = [base + short, base, base + (base - x[second]), kin, x[g]]
        guess += [base + (x[g] - x[before]), x[g] + (x[g] - x[older]), x[second], x[one], x[two]]
        guess.append(x[three] if axis == 3 else base + (x[two] - x[far]))
        guess.append(
            base + (x[second] - x[third]) if axis == 1 else divide(v[1][i] * x[g], v[1][g])
        )
        if axis == 1:
            guess += [x[third], x[near], base + (x[far + 1] - x[far])]
        elif axis == 2:
            guess.append(v[1][i] * slope(last))
            guess.append(v[1][i] * (slope(last) + (slope(g) - slope(before))))
            guess.append(v[1][i] * (slope(last) + (slope(last) - slope(second))))
        else:
            guess.append(divide(v[1][i] * base, v[1][last]))
            guess += [divide(reach(i) * base, reach(last)), divide(reach(i) * x[g], reach(g))]

        term = [short, misses[axis][0], misses[axis][1], x[second] - base, x[third] - base]
        term += [kin - base, *(x[j] - base for j in (g, before, older, one, two, three))]
        term.append(misses[axis - 1][2])
        if axis == 3:
            term += [misses[1][2], x[flat[NEXT_NEAR]] - base]
        else:
            term += [x[near] - base, misses[3][2]]

        clue = [v[0][i] - v[0][last], v[0][last] - v[0][second], i - akin, i - g]
        for j in (akin, second):
            clue += [max(base - x[j], 0), max(x[j] - base, 0)]
        clue += [distance(self.p, last, far), distance(self.p, last, second)]
        clue += [max(move, 0), max(-move, 0), v[1][i] - v[1][last] if axis == 3 else 0]
        clue += [apart(one), apart(two), apart(three)]
        return base, guess, term, clue
