"""Runs an integer network on the CPU or on a GPU, with the same result."""

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

from osq.entropy import graphs
from osq.entropy.network import Network, answer_of, known_question
from osq.errors import ModelError, OptionError

#: Takes and returns rows of bytes. Threads may share one.
Runner = Callable[[np.ndarray], np.ndarray]
_GPU_ADVICE = (
    "run 'pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu[cuda,cudnn]'"
    " (the two packages overwrite each other), or install PyTorch with CUDA"
)


def compile_network(parts: list[Network], known_answer: int, device: str) -> list[Runner]:
    """Functions that run a network's parts on `device`, once they give the known answer there."""
    if device == "cpu":
        runners = [_onnx_runner(graphs.integer_graph(p), "CPUExecutionProvider") for p in parts]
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


def _onnx_runner(graph: bytes, provider: str, **settings: Any) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Branches of the tree already fill the cores.
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(graph, options, providers=[(provider, settings)])
    if provider not in session.get_providers():
        raise ModelError(f"ONNX Runtime could not start {provider}: {_GPU_ADVICE}")
    return lambda rows: session.run(["network.output"], {"network.input": rows})[0]


def _cuda_runner(network: Network) -> Runner:
    import onnxruntime

    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        onnxruntime.preload_dlls()
        graph = graphs.portable_graph({"network": network})
        return _onnx_runner(graph, "CUDAExecutionProvider", use_tf32=0)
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
