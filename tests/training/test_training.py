from dataclasses import replace

import numpy as np
import pytest

import osq
from osq import simulation
from osq.entropy.catalogue import ALIASES, load_model
from osq.entropy.network import run_exactly
from osq.errors import InputError, ModelError
from osq.geometry import octree
from osq.geometry.levels import encode_levels
from osq.geometry.sensor import Sensor

torch = pytest.importorskip("torch")

from osq.training import loop, samples  # noqa: E402
from osq.training.gain import coded_bytes  # noqa: E402
from osq.training.networks import predictor_for  # noqa: E402
from osq.training.quantised import QuantisedMlp  # noqa: E402
from osq.training.recipe import for_fine_tuning, load_recipe  # noqa: E402


def test_export_computes_what_training_did_and_loads_back():
    torch.manual_seed(0)
    mlp, again = QuantisedMlp([24, 16, 8]), QuantisedMlp([24, 16, 8])
    mlp.exact = True
    rows = np.random.default_rng(0).integers(64, 192, (200, 24), np.uint8)
    exported = run_exactly(mlp.export(), rows)
    assert np.abs(mlp(torch.tensor(rows).float()).detach().numpy() + 128 - exported).max() <= 1
    again.load(mlp.export())
    assert np.array_equal(run_exactly(again.export(), rows), exported)


@pytest.mark.parametrize("name", ALIASES)
def test_a_recipe_describes_its_model(name):
    recipe, shipped = load_recipe(name), for_fine_tuning(load_model(name))
    assert (recipe.context, recipe.settings) == (shipped.context, shipped.settings)
    assert recipe.widths == shipped.widths


@pytest.mark.parametrize("name", ["fast", "octsqueeze"])
def test_the_training_loss_is_what_the_coder_spends(name, monkeypatch):
    cells = np.rint(simulation.survey(points=3000).xyz / 0.3).astype(np.int64)
    keys, model = np.unique(octree.morton_keys(cells - cells.min(axis=0))), load_model(name)
    monkeypatch.setattr(samples, "_random_tree", lambda *_, **__: (keys, 8, Sensor()))
    recipe = replace(load_recipe(name), nodes_a_level=1 << 30)
    ((kind, table),) = samples.samples_of(simulation.survey(points=200), recipe, 0).items()
    predictor, table = predictor_for(recipe), torch.tensor(table)
    for key, mlp in predictor.mlps().items():
        mlp.load(model.networks[key])
        mlp.exact = True
    bits = predictor.bits(kind, table[:, :-1].float(), table[:, -1].long()).item() * len(table)
    coded = sum(map(len, encode_levels(keys, 8, 0, 8, model, Sensor())))
    assert bits / 8 == pytest.approx(coded, rel=0.01)


def test_an_interrupted_run_goes_on_from_its_checkpoint(tmp_path):
    def run(stop_at, outputs=1):
        network, steps = torch.nn.Linear(2, outputs), []

        def loss(done=0.0):
            return (network(torch.ones(1, 2)) - 3).square().sum()

        def report(step, _):
            steps.append(step)
            if step == stop_at:
                raise KeyboardInterrupt

        optimisers = loop.optimisers_for(network, 0.1)
        options = {"steps": 40, "validations": 4, "checkpoint": tmp_path / "run", "report": report}
        loop.fit(network, optimisers, loss, lambda: float(loss()), **options)
        return steps

    with pytest.raises(KeyboardInterrupt):
        run(stop_at=20)
    assert run(stop_at=None) == [30, 40]
    with pytest.raises(InputError, match="from another model"):
        run(stop_at=None, outputs=2)


def test_a_fine_tuned_model_is_smaller_on_its_scans_and_travels_with_the_file(run_osq, tmp_path):
    (tmp_path / "scans").mkdir()
    for seed in range(3):  # Layers far apart, which no shipped model has met.
        xyz = np.random.default_rng(seed).uniform(0, 40, (4000, 3))
        osq.write(
            tmp_path / f"scans/{seed}.ply", np.round(xyz * [1, 1, 0], 2) + xyz // 8 * [0, 0, 8]
        )
    said = run_osq(
        "train scans --model fast --steps 150 --batch 512 --trees 6 -j 1 -o my.onnx"
    ).stderr
    assert "against" in said and "(-" in said
    assert not (tmp_path / "my.onnx.checkpoint").exists()
    cloud = osq.read(tmp_path / "scans/0.ply")
    embedded = osq.encode(cloud, step=0.1, geometry_only=True, model="my.onnx")
    bare = osq.encode(cloud, step=0.1, geometry_only=True, model="my.onnx", embed_model=False)
    assert np.array_equal(osq.decode(embedded).xyz, osq.decode(bare, model="my.onnx").xyz)
    with pytest.raises(ModelError, match=load_model("my.onnx").hash.hex()):
        osq.decode(bare)


def test_a_folder_too_small_to_split_is_refused(run_osq, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "need two" in run_osq("train empty", status=1).stderr


def test_the_model_that_is_fine_tuned_is_never_overwritten(run_osq, tmp_path):
    for name in "ab":
        osq.write(f"scans/{name}.ply", np.eye(3))
    (tmp_path / "my.onnx").write_bytes(load_model("fast").to_onnx())
    assert "is an input" in run_osq("train scans --model my.onnx -o my.onnx -f", status=1).stderr


def test_the_gain_passes_over_scans_without_extent(tmp_path):
    files = [tmp_path / f"{count}.ply" for count in range(2)]
    for count, file in enumerate(files):
        osq.write(file, np.ones((count, 3)))
    assert coded_bytes(files, ["fast"], None) == [0]
