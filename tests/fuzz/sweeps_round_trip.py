"""Fuzzes the sweeps' encoders: a driver's sweeps, spoilt at random, come back as promised.

NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=CACHE python tests/fuzz/sweeps_round_trip.py SECONDS [SEED]
"""

import io
import sys
import time
from dataclasses import replace
from itertools import count, islice

import numpy as np

import osq
from osq.simulation.drivers import ARITHMETICS, Driver


def pick(random: np.random.Generator, *choices):
    return choices[random.integers(len(choices))]


def spoilt(cloud: osq.PointCloud, random: np.random.Generator) -> osq.PointCloud:
    xyz, fields, rows = cloud.positions.copy(), dict(cloud.attributes), np.arange(len(cloud))
    some = random.random(len(cloud)) < pick(random, 0.001, 0.05, 0.9)
    match random.integers(12):
        case 0:
            xyz[some] = pick(random, 0, -0.0, np.nan, np.inf, 1e-42, 1e-4, 3e4)
        case 1:
            xyz[some, random.integers(3)] = pick(random, 0, np.nan, -np.inf, 500)
        case 2:
            xyz = (xyz * pick(random, 1, 0.1, 9)).round(3)
        case 3:
            xyz += random.normal(0, 1, 3).astype(xyz.dtype)
        case 4:
            rows = pick(
                random, rows[some], rows[::-1], random.permutation(rows), rows[:1], rows[:0]
            )
        case 5:
            rows = (
                rows[cloud.attributes["ring"] != random.integers(8)] if "ring" in fields else rows
            )
        case 6:
            rows = np.repeat(rows, 1 + some)
        case 7 | 8 if fields:
            name = pick(random, *fields)
            noise = np.frombuffer(random.bytes(fields[name].nbytes), fields[name].dtype)
            fields[name] = np.where(some, noise, fields[name])
        case 9 if fields:
            del fields[pick(random, *fields)]
        case 10:
            xyz = xyz.astype(np.float64)
    return replace(cloud, positions=xyz, attributes=fields).take(rows)


def with_other_field(cloud: osq.PointCloud, random: np.random.Generator) -> osq.PointCloud:
    """One field changes its character but keeps its type, so the run's plan may be kept."""
    if not (cloud.attributes and len(cloud)):
        return cloud
    name = pick(random, *cloud.attributes)
    values = cloud.attributes[name].copy()
    some = random.random(len(cloud)) < pick(random, 0.002, 0.1, 0.6, 1)
    is_float = values.dtype.kind == "f"
    ends = [np.nan, np.inf, -0.0, 0.1, 1e30] if is_float else [np.iinfo(values.dtype).max]
    match random.integers(5):
        case 0 | 1:
            values[some] = pick(random, 0, 1, *ends)
        case 2:
            values[some] = random.choice(np.array([0, 7, *ends], values.dtype), some.sum())
        case 3:
            values[some] = random.integers(0, pick(random, 2, 100), some.sum())
        case 4:
            values = np.roll(values, pick(random, 1, 8, 16))
    return replace(cloud, attributes=cloud.attributes | {name: values})


def with_more_fields(cloud: osq.PointCloud, random: np.random.Generator) -> osq.PointCloud:
    near = np.nan_to_num(np.linalg.norm(cloud.positions, axis=1)).clip(0, 200)
    more = {
        "range": near.astype("f4"),
        "ambient": (near * 50).astype("u2"),
        "level": near.round(2).astype("f8"),
        "flag": (near > 10).astype("u1"),
    }
    chosen = {name: values for name, values in more.items() if random.random() < 0.3}
    return replace(cloud, attributes=cloud.attributes | chosen)


def check(cloud: osq.PointCloud, back: osq.PointCloud, flags: dict) -> None:
    for name, values in cloud.attributes.items():
        assert back.attributes[name].tobytes() == values.tobytes(), name
    if not flags:
        assert back.positions.tobytes() == cloud.positions.tobytes()
        return
    finite = np.isfinite(cloud.xyz).all(axis=1)
    assert np.array_equal(back.xyz[~finite], cloud.xyz[~finite], equal_nan=True)
    if finite.any():
        xyz = cloud.xyz[finite]
        step = flags.get("step") or 4 * np.ptp(xyz, axis=0).max(initial=1) / 2 ** flags["depth"]
        assert (np.abs(back.xyz[finite] - xyz) <= step / 2 + np.abs(xyz) * 2.0**-22 + 1e-9).all()


def round_trip(seed: int) -> None:
    random = np.random.default_rng(seed)
    driver = Driver(
        pick(random, *ARITHMETICS), pick(random, 8, 16), pick(random, 128, 700),
        pick(random, 700, 36_000), pick(random, False, True), pick(random, None, 0.0, np.nan),
        pick(random, False, True), pick(random, 0, 0.1),
    )  # fmt: skip
    sweeps = [
        with_more_fields(sweep, np.random.default_rng(seed))
        for sweep in islice(driver.sweeps(seed), 5)
    ]
    for _ in range(5):
        model, alike = pick(random, "fast", "default", "default", "best"), random.integers(1 << 30)
        flags = pick(random, {}, {}, {"step": pick(random, 0.001, 0.03)}, {"depth": 16})
        clouds = [spoilt(sweep, np.random.default_rng(alike)) for sweep in sweeps]
        for change in pick(random, [spoilt], [with_other_field] * 2, [with_other_field, spoilt]):
            clouds = [change(cloud, random) if random.random() < 0.5 else cloud for cloud in clouds]
        file = io.BytesIO()
        with osq.record(file, model=model, threads=1, **flags) as recorder:
            for number, cloud in enumerate(clouds):
                recorder.write(cloud, topic="/points", time=number)
        for cloud, back in zip(clouds, osq.sweeps(file.getvalue(), threads=1), strict=True):
            check(cloud, back, flags)
        check(clouds[1], osq.decode(osq.encode(clouds[1], model=model, threads=1, **flags)), flags)


if __name__ == "__main__":
    for seed in count(int(sys.argv[2]) if sys.argv[2:] else 0):
        print(seed, flush=True)
        round_trip(seed)
        if time.process_time() > float(sys.argv[1]):
            break
