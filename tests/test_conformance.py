"""Both decoders give each frozen file in spec/conformance the result that its manifest lists."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT))  # spec/ is not installed

from spec.conformance import product, restoring  # noqa: E402
from spec.reference import entropy, features, results  # noqa: E402
from spec.reference.basic import Refusal  # noqa: E402
from spec.reference.head import Head  # noqa: E402
from spec.reference.sections import File  # noqa: E402
from tests.fuzz import reference_plans  # noqa: E402

FOLDER = ROOT / "spec" / "conformance"
MANIFEST = json.loads((FOLDER / "manifest.json").read_text())
RESTORED = json.loads(restoring.MANIFEST.read_text())

both_decoders = pytest.mark.parametrize(
    "decode", [product.decode, results.decode], ids=["osq", "reference"]
)


def request_of(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: entry[key] for key in ("level", "bounds", "topic") if key in entry}


def entries_with(key: str) -> pytest.MarkDecorator:
    entries = [entry for entry in MANIFEST if key in entry]
    names = [
        "-".join([Path(entry["file"]).stem, *map(str, request_of(entry).values())])
        for entry in entries
    ]
    return pytest.mark.parametrize("entry", entries, ids=names)


@both_decoders
@entries_with("sha256")
def test_decodes_to_the_listed_hash(decode: Callable, entry: dict[str, Any]) -> None:
    result = decode((FOLDER / entry["file"]).read_bytes(), **request_of(entry))
    assert results.digest(result) == entry["sha256"]


@both_decoders
@entries_with("error")
def test_refuses_for_the_listed_reason(decode: Callable, entry: dict[str, Any]) -> None:
    with pytest.raises(Refusal) as refusal:
        decode((FOLDER / entry["file"]).read_bytes(), **request_of(entry))
    assert refusal.value.reason == entry["error"]


@pytest.mark.parametrize("seed", range(1000, 1032))
def test_the_decoders_agree_on_random_files(seed: int) -> None:
    assert reference_plans.difference(*reference_plans.maker_of(seed)(seed)) is None


@pytest.mark.parametrize("entry", RESTORED, ids=[entry["file"] for entry in RESTORED])
def test_restores_the_listed_file(entry: dict[str, Any]) -> None:
    assert restoring.restored_hash(FOLDER / entry["file"], entry["format"]) == entry["sha256"]


def test_the_manifests_list_every_file() -> None:
    listed = {FOLDER / entry["file"] for entry in MANIFEST + RESTORED}
    assert listed == set(FOLDER.rglob("*.osq"))


def test_every_shipped_model_has_a_file() -> None:
    files = [File(path.read_bytes()) for path in FOLDER.glob("valid/*.osq")]
    files = [file for file in files if file.kind == 1 or file.named("Level")]
    files = [file for file in files if not file.named("Columns")]  # those need no model
    used = {file.head[:8] if file.kind else Head(file).model_hash for file in files}
    shipped = {entropy.hash_of(entropy.byte_form(path)) for path in ROOT.glob("models/*.onnx")}
    shipped |= {features.read_prior(path).model_hash for path in ROOT.glob("models/*/*.onnx")}
    assert shipped == used


def test_the_reference_command_runs_without_osq_and_its_libraries() -> None:
    entry = next(entry for entry in MANIFEST if entry["file"] == "valid/source-las.osq")
    program = (
        "import runpy, sys;"
        "sys.modules.update(dict.fromkeys(['osq', 'numba', 'constriction', 'onnxruntime']));"
        "runpy.run_module('spec.reference', run_name='__main__')"
    )
    command = [sys.executable, "-c", program, str(FOLDER / entry["file"])]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert output.split()[-1] == entry["sha256"]
