"""The encoder's fullest plans are within the limits that a decoder checks."""

from dataclasses import replace

import numpy as np
import pytest

from osq.codec.limits import MAX_POINT_BYTES, TABLED_CHUNK_BYTES
from osq.errors import LimitError
from osq.points.tabled import limits
from osq.points.tabled.decoding import Run
from osq.points.tabled.steps import Op, Step
from osq.simulation.drivers import Driver


def wide_sweep(dtype):
    """Each of its 60 bytes of attributes is worth a mixed step."""
    cloud, random = next(Driver(beams=16, firings=200).sweeps()), np.random.default_rng(0)
    shape = 60 // np.dtype(dtype).itemsize, len(cloud)
    values = (100 + 5 * random.normal(size=shape)).astype(dtype)
    if values.dtype.kind == "f":
        values.view(np.uint16)[:, ::5] = 0x7E00 + random.integers(0, 40, values[:, ::5].shape)
    return replace(cloud, attributes={f"a{k}": column for k, column in enumerate(values)})


@pytest.mark.parametrize("dtype", ["u1", "f2"])
def test_a_mixed_step_for_each_byte_is_allowed(code, dtype):
    cloud = wide_sweep(dtype)
    stream = code(cloud, tabled=True).result.streams[0]
    plan = Run.of(stream, {name: (np.dtype(dtype), ()) for name in cloud.attributes}).plan
    assert sum(step.op == Op.MIXED for step in plan.steps) == 1 + 60


@pytest.mark.parametrize("size", [0, 1, 100, MAX_POINT_BYTES - 24])
def test_the_largest_chunk_may_have_the_most_steps(size):
    steps = [Step(Op.PREDICTED)] * limits.most_steps(size)
    limits.check_work(steps, size, TABLED_CHUNK_BYTES // (24 + size))


def test_the_encoder_writes_no_plan_that_would_be_refused(code, monkeypatch):
    monkeypatch.setattr(limits, "_SPARE_COSTLY", 4)
    monkeypatch.setattr("osq.points.tabled.decoding.check_work", lambda *_: None)
    with pytest.raises(LimitError, match="65 costly steps"):
        code(wide_sweep("u1"), tabled=True)
