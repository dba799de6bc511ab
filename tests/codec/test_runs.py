from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from osq import simulation
from osq.cloud import PointCloud
from osq.codec.decoding.runs import RunDecoder
from osq.codec.encoding.runs import RunEncoder
from osq.codec.options import Options, Selection
from osq.codec.sweep import Sweep
from osq.errors import DamagedFileError, OsqError
from osq.runtime.work import Work
from osq.simulation.drivers import Driver

WORK = Work(threads=1)


@pytest.fixture(scope="module")
def sweeps():
    return list(islice(Driver(beams=16, firings=600, blank=0.0).sweeps(), 5))


class Watched(list):
    def __init__(self, items):
        super().__init__(items)
        self.read = set()

    def __getitem__(self, number):
        self.read.add(number)
        return super().__getitem__(number)


def encode(clouds, **options):
    encoder = RunEncoder(Options(**options), WORK)
    return [encoder.add(cloud) for cloud in clouds]


@pytest.mark.parametrize("model", ["fast", "default"])
def test_sweeps_come_back_in_any_order(sweeps, model, assert_same_cloud):
    decoder = RunDecoder(encode(sweeps, model=model), WORK)
    for number in (3, 4, 0, 2, 2, 1, 4):
        assert_same_cloud(decoder.cloud(number, Selection()), sweeps[number])


def test_a_fast_sweep_needs_only_the_plan(sweeps):
    coded = Watched(encode(sweeps, model="fast"))
    RunDecoder(coded, WORK).cloud(4, Selection())
    assert coded.read == {0, 4}


def test_earlier_sweeps_make_later_ones_smaller(sweeps):
    sizes = [len(data) for data in encode(sweeps)]
    assert sizes[3] < 0.85 * sizes[0]


@pytest.mark.parametrize("model", ["fast", "default"])
def test_sweeps_may_change_in_every_way(sweeps, model, assert_same_cloud):
    one = sweeps[1]

    def changed(**fields):
        return replace(one, attributes=one.attributes | fields)

    intensity = one.attributes["intensity"]
    clouds = [
        changed(intensity=0 * intensity),
        one,
        changed(intensity=np.where(intensity > 60, np.nan, intensity)),
        changed(intensity=intensity + 1),
        changed(intensity=intensity * 1e20),
        changed(time=np.random.default_rng(0).random(len(one))),
        changed(ring=one.attributes["ring"] * 100),
        one.take(slice(0)),
        one.take(slice(1)),
        one.take(np.random.default_rng(0).permutation(len(one))),
        replace(one, positions=one.positions[::-1] * 3),
        PointCloud(one.xyz),
        PointCloud(one.xyz + 1e-9),
        simulation.survey(points=6000),
        *sweeps[:2],
    ]
    decoder = RunDecoder(encode(clouds, model=model), WORK)
    for number in [*range(len(clouds)), *reversed(range(len(clouds)))]:
        assert_same_cloud(decoder.cloud(number, Selection()), clouds[number])


def test_a_sweep_may_lack_the_nans_of_those_around_it(sweeps, assert_same_cloud):
    plain = np.ones(len(sweeps[0]), np.float32)
    marked = plain.copy()
    marked.view(np.uint32)[::2] = 0x7FC00000 + np.random.default_rng(0).integers(0, 40, 4800)
    clouds = [
        replace(sweep, attributes=sweep.attributes | {"quality": quality})
        for sweep, quality in zip(sweeps, [marked, plain, marked], strict=False)
    ]
    decoder = RunDecoder(encode(clouds), WORK)
    assert_same_cloud(decoder.cloud(2, Selection()), clouds[2])


def test_a_damaged_sweep_is_not_sought_again_for_each_later_one(sweeps):
    coded = Watched(encode(sweeps))
    coded[1] = Sweep.read(coded[1])._replace(checksums=bytes(8)).to_bytes()
    decoder = RunDecoder(coded, WORK)
    for number in (2, 4):
        coded.read.clear()
        with pytest.raises(DamagedFileError):
            decoder.cloud(number, Selection())
    assert coded.read == {0, 4}
    assert len(decoder.cloud(0, Selection())) == len(sweeps[0])


@pytest.mark.parametrize("step", [0.001, 0.5])
def test_a_lossy_run_keeps_its_bound_and_is_no_larger(sweeps, step):
    coded = encode(sweeps, model="fast", step=step)
    assert sum(map(len, coded)) <= sum(map(len, encode(sweeps, model="fast")))
    back = RunDecoder(coded, WORK).cloud(2, Selection())
    assert np.abs(back.xyz - sweeps[2].xyz).max() <= step / 2 + 1e-5


def test_selections_apply_to_a_sweep(sweeps):
    decoder, x = RunDecoder(encode(sweeps, model="fast"), WORK), sweeps[1].positions[:, 0]
    cut = decoder.cloud(1, Selection(bbox=(1, -999, 999, 999), keep=["ring"]))
    assert np.array_equal(cut.attributes["ring"], sweeps[1].attributes["ring"][x >= 1])
    assert list(cut.attributes) == ["ring"]
    assert 1 < len(decoder.cloud(1, Selection(max_level=3))) <= 8**3


@pytest.mark.parametrize("model", ["fast", "default"])
def test_damage_gives_an_error_or_the_sweep(sweeps, model, assert_same_cloud):
    random, small = np.random.default_rng(0), [sweep.take(slice(1600)) for sweep in sweeps[:3]]
    coded = encode(small, model=model)
    for _ in range(300):
        damaged, number = list(map(bytearray, coded)), random.integers(3)
        damaged[number][int(len(coded[number]) * random.random() ** 3)] ^= 1 << random.integers(8)
        try:
            cloud = RunDecoder(list(map(bytes, damaged)), WORK).cloud(2, Selection())
        except OsqError:
            continue
        assert cloud.positions.tobytes() == small[2].positions.tobytes()


@pytest.mark.parametrize("sizes", [(3, 1, 3), (1, 3, 1)])
def test_a_depth_may_be_exact_for_only_some_sweeps(sizes):
    turn = np.linspace(0, 6, 3000)
    line = np.column_stack([np.cos(turn), np.sin(turn), turn / 6]) * 20
    clouds = [PointCloud((line * size).round(3).astype(np.float32)) for size in sizes]
    decoder = RunDecoder(encode(clouds, model="fast", depth=16), WORK)
    for number, cloud in enumerate(clouds):
        assert np.abs(decoder.cloud(number, Selection()).xyz - cloud.xyz).max() < 0.0011


def test_a_sweep_s_fields_may_be_big_endian(sweeps, assert_same_cloud):
    swapped = {n: v.astype(v.dtype.newbyteorder(">")) for n, v in sweeps[0].attributes.items()}
    coded = encode([replace(sweeps[0], attributes=swapped)], model="fast")
    assert_same_cloud(RunDecoder(coded, WORK).cloud(0, Selection()), sweeps[0])
