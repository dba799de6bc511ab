import numpy as np
import pytest

from osq.errors import InputError, ModelError
from osq.features.prior import Prior
from osq.training.features.counting import count_prior


def twin_codes(count):
    """Two bits of information, written twice, and a constant."""
    symbols = np.random.default_rng(0).integers(4, size=count)
    return np.stack([symbols, 0 * symbols, 3 - symbols], axis=1).astype(np.uint8)


@pytest.mark.parametrize(("rows", "bits"), [(0, 4), (100, 2)])
def test_the_tree_removes_what_earlier_channels_tell(rows, bits):
    codes = twin_codes(4000)
    prior = count_prior(codes, rows)
    stream = prior.encode(codes)
    assert 8 * len(stream) / len(codes) == pytest.approx(bits, abs=0.02)
    assert np.array_equal(prior.decode(stream, len(codes)), codes)


@pytest.mark.parametrize("count", [0, 1, 500])
def test_codes_never_seen_in_training_round_trip(count):
    prior = count_prior(twin_codes(100_000), 5)
    codes = np.random.default_rng(1).integers(prior.sizes, size=(count, 3)).astype(np.uint8)
    assert np.array_equal(prior.decode(prior.encode(codes), count), codes)


def test_the_least_likely_codes_fit_the_encoder():
    prior = Prior.from_lists([256], [1] * 255, [])
    codes = np.full((50, 1), 255, np.uint8)
    assert np.array_equal(prior.decode(prior.encode(codes), 50), codes)


def test_any_bytes_decode_to_valid_symbols():
    prior = count_prior(twin_codes(1000), 100)
    assert (prior.decode(np.random.default_rng(2).bytes(300), 5000) < prior.sizes).all()


@pytest.mark.parametrize("code", [[4, 0, 0], [0, 0]])
def test_foreign_codes_are_refused(code):
    with pytest.raises(InputError, match="not codes of this model"):
        count_prior(twin_codes(100), 0).encode(np.array([code], np.uint8))


@pytest.mark.parametrize(
    "tables",
    [
        ([], [], []),
        ([0], [], []),
        ([257], [5] * 256, []),
        ([3], [5], []),
        ([2], [0], []),
        ([2], [65536], []),
        ([2], [5], [[5, 1, -1]]),
        ([2], [5], [[5, -2, -1]]),
        ([2], [5], [[0, -1, -1]]),
    ],
)
def test_malformed_tables_are_refused(tables):
    with pytest.raises(ModelError, match="malformed"):
        Prior.from_lists(*tables)
