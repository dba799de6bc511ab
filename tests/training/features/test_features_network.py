import numpy as np
import pytest

torch = pytest.importorskip("torch")

from osq.features.model import Card, Model  # noqa: E402
from osq.features.shipped import find_models  # noqa: E402
from osq.training.features.bottleneck import Bottleneck  # noqa: E402
from osq.training.features.export import export  # noqa: E402
from osq.training.features.layers import Dense, Pool  # noqa: E402
from osq.training.features.network import Codecs  # noqa: E402
from osq.training.features.picture import chamfer  # noqa: E402
from osq.training.features.recipe import load_recipe  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("size", "each_point"), [("full", 147_648), ("lite", 472), ("micro", 48)])
def test_encoders_cost_no_more_than_the_papers(size, each_point):
    assert load_recipe(f"paper-{size}").macs == 1024 * each_point
    assert max(model.card.macs for model in find_models(size)) <= 1024 * each_point


def test_the_sparse_maximum_equals_a_plain_layer_and_maximum():
    pool, plain = Pool(2, 8, 12, 2, paper=True), Dense(2, 8, 12, 2)
    plain.load_state_dict(pool.state_dict())
    points, weights = torch.randn(5, 16, 30, requires_grad=True), torch.randn(5, 24)
    found, expected = pool(points)[0].T, plain(points).amax(2)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        torch.autograd.grad((found * weights).sum(), [points, pool.weight]),
        torch.autograd.grad((expected * weights).sum(), [points, plain.weight]),
        atol=1e-4,
        rtol=1e-4,
    )


def test_the_shuffle_interleaves_two_groups():
    layer = Dense(1, 4, 4, 2, norm=False, relu=False, shuffle=True)
    layer.weight.data = torch.eye(2).repeat(2, 1, 1)
    assert layer(torch.arange(4.0)[None, :, None]).flatten().tolist() == [0, 2, 1, 3]


def test_the_bottlenecks_likelihoods_sum_to_one():
    _, bits = Bottleneck(3, gain=1).eval()(torch.arange(-300.0, 300).repeat(3, 1), rounding=True)
    torch.testing.assert_close((2**-bits).sum(1), torch.ones(3))


def test_chamfer_counts_both_directions():
    one, two = torch.zeros(1, 1, 3), torch.tensor([[[1.0, 0, 0], [3, 0, 0]]])
    assert chamfer(one, two) == 1 + (1 + 9) / 2


@pytest.mark.parametrize("name", ["paper-lite", "paper-micro", "micro", "full-ensemble"])
def test_the_exported_model_computes_what_was_trained(name):
    codecs = Codecs(load_recipe(name, lambdas=[10, 100], points=24), classes=3)
    clouds = torch.randn(64, 3, 24) * torch.rand(64, 3, 1)
    with torch.no_grad():
        codecs.bottleneck.gain[-3:] = 1e-3  # Unused channels, which the export removes.
        for _ in range(40):
            codecs.loss(clouds, torch.zeros(64, dtype=torch.int64), done=0)
        symbols = codecs.eval().symbols(clouds)
        logits = codecs.classifier((symbols + codecs.bottleneck.median)[None])[0, 3:].T
    own = symbols.chunk(2)[1].T.numpy()
    card = Card(name, ["a", "b", "c"], 24, 0, 0, 0)
    model = Model(export(codecs, None, 1, own, card).SerializeToString())

    expected = (own - own.min(axis=0)).astype(np.uint8)
    expected = np.ascontiguousarray(expected[:, expected.any(axis=0)])
    assert 3 < expected.shape[1] <= own.shape[1] - 3
    # Half-precision weights move a few values across a rounding edge.
    assert (model.run("code", clouds.mT.contiguous().numpy()) == expected).mean() > 0.97
    np.testing.assert_allclose(model.run("chances", expected), logits.softmax(1), atol=2e-3)
