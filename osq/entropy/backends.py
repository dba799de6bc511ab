"""Runs an integer network on the CPU or on a GPU, with the same result."""

import importlib.util
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from osq.entropy import graphs
from osq.entropy.network import Network, answer_of, known_question
from osq.errors import ModelError, OptionError

#: Takes and returns rows of bytes. Threads may share one.
Runner = Callable[[np.ndarray], np.ndarray]
_GPU_ADVICE = (
    "install PyTorch with CUDA or, as these two packages overwrite each other, run: "
    "pip uninstall -y onnxruntime onnxruntime-gpu && pip install 'onnxruntime-gpu[cuda,cudnn]'"
)


def compile_network(parts: list[Network], known_answer: int, device: str) -> list[Runner]:
    """Functions that run a network's parts on `device`, once they give the known answer there."""
    if device == "cpu":
        runners = [_onnx_runner(onnx_session(graphs.integer_graph(part))) for part in parts]
    elif device == "cuda":
        runners = [_cuda_runner(part) for part in parts]
    else:
        raise OptionError(f"the device must be 'cpu' or 'cuda', not {device!r}")
    rows = known_question(parts[0])
    for runner in runners:
        rows = runner(rows)
    if answer_of(rows) != known_answer:
        raise ModelError(
            f"the model fails its known-answer test on {device}: either it is damaged, or this "
            "back end rounds otherwise and would write files that nothing else decodes"
        )
    return runners


def _onnx_runtime() -> ModuleType:
    # Its official builds report to their maker unless told otherwise before they load.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return importlib.import_module("onnxruntime")


def onnx_session(graph: bytes, provider: str = "CPUExecutionProvider", **settings: Any) -> Any:
    """An ONNX Runtime session on one thread: branches and files already fill the cores."""
    runtime = _onnx_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = runtime.InferenceSession(graph, options, providers=[(provider, settings)])
    if provider not in session.get_providers():
        raise ModelError(f"ONNX Runtime could not start {provider}: {_GPU_ADVICE}")
    return session


def _onnx_runner(session: Any) -> Runner:
    return lambda rows: session.run(["network.output"], {"network.input": rows})[0]


def _cuda_runner(network: Network) -> Runner:
    runtime = _onnx_runtime()
    if "CUDAExecutionProvider" in runtime.get_available_providers():
        runtime.preload_dlls()
        graph = graphs.portable_graph({"network": network})
        return _onnx_runner(onnx_session(graph, "CUDAExecutionProvider", use_tf32=0))
    if importlib.util.find_spec("torch") and importlib.import_module("torch").cuda.is_available():
        return torch_runner(network, "cuda")
    raise ModelError(f"no CUDA back end is installed, or no GPU is visible: {_GPU_ADVICE}")


def torch_runner(network: Network, device: str) -> Runner:
    """Whole numbers times powers of two, in float32: exact in any order, also under TF32."""
    torch = importlib.import_module("torch")
    layers = [
        [torch.tensor(v.astype(np.float32) * layer.scale, device=device) for v in values]
        for layer in network
        for values in [(layer.weights, layer.bias)]
    ]

    def run(rows: np.ndarray) -> np.ndarray:
        values = torch.from_numpy(rows).to(device).float()
        for weights, bias in layers:
            values = torch.addmm(bias, values, weights).round_().clamp_(0, 255)
        return np.asarray(values.to(torch.uint8).cpu().numpy())

    return run
