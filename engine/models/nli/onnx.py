"""ONNX Runtime on our own export of a DeBERTa-v3, or on a folder that Optimum exported."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from deberta_kernels.model import Linear
from engine.cache import cache_folder, filled
from engine.errors import RunError
from engine.models.nli.batches import Padding, pad
from engine.models.nli.card import Card
from engine.models.nli.tokens import Encoded


class OnnxBackend:
    padding: Padding | None

    def __init__(self, card: Card, device: str, precision: str) -> None:
        folder = card.folder if card.only_graph else _exported(card, precision)
        self._session = open_session(folder / "model.onnx", device)
        self.lanes = torch.get_num_threads() if device == "cpu" else 1  # this worker's share of the cores
        self._inputs = [argument.name for argument in self._session.get_inputs()]
        self._pad_id = card.config.get("pad_token_id") or 0
        self.padding = self._padding = Padding.on(device)
        half = self._session.get_outputs()[0].type == "tensor(float16)"
        self.precision = "float16" if half else precision

    def logits(self, batch: Sequence[Encoded]) -> np.ndarray:
        return self._run(pad(batch, self._padding, self._pad_id), ())[0].astype(np.float32)

    def read(self, batch: Sequence[Encoded], layers: Sequence[int]) -> tuple[np.ndarray, torch.Tensor]:
        inputs = pad(batch, self._padding, self._pad_id)
        logits, *states = self._run(inputs, [f"layer_{layer}" for layer in layers])
        kept = np.stack([state[inputs["attention_mask"] > 0] for state in states], dtype=np.float32)
        return logits.astype(np.float32), torch.from_numpy(kept)

    def _run(self, inputs: dict[str, np.ndarray], outputs: Sequence[str]) -> list[np.ndarray]:
        binding = self._session.io_binding()
        for name in self._inputs:
            binding.bind_cpu_input(name, inputs[name])
        for name in ("logits", *outputs):
            binding.bind_output(name)
        self._session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()


def onnx_product(
    weight: torch.Tensor, scales: torch.Tensor, bias: torch.Tensor, dtype: torch.dtype, *, gelu: bool = False
) -> Linear:
    """The packed backend's int8 product on CPUs other than x86: ONNX Runtime has kernels for Arm's."""
    from onnx import TensorProto, helper, numpy_helper

    constants = {"weight": weight.T.numpy(), "one": np.array(1, np.float32), "scales": scales.numpy()}
    inputs = ["rows", *constants, "", "", "bias"]  # with no zero points
    constants["bias"] = bias.numpy()
    nodes = [helper.make_node("MatMulIntegerToFloat", inputs, ["products"], domain="com.microsoft")]
    if gelu:
        nodes.append(helper.make_node("Gelu", ["products"], ["activated"], domain="com.microsoft"))
    graph = helper.make_graph(
        nodes,
        "product",
        [helper.make_tensor_value_info("rows", TensorProto.UINT8, ["tokens", weight.shape[1]])],
        [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, ["tokens", len(weight)])],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    operators = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=operators, ir_version=9)
    session = open_session(model.SerializeToString(), "cpu", arena=False)  # or each weight would have one
    return lambda rows: torch.from_numpy(session.run(None, {"rows": rows.numpy()})[0]).to(dtype)


def open_session(graph: Path | bytes, device: str, *, arena: bool = True) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it would set a block aside for each new shape
    options.enable_cpu_mem_arena = arena
    options.log_severity_level = 3
    provider, settings = "CPUExecutionProvider", {}
    if device != "cpu":
        onnxruntime.preload_dlls()
        provider = "CUDAExecutionProvider"
        settings = {
            "device_id": torch.device(device).index or 0,
            "use_tf32": 0,  # or an fp32 graph computes with fp16's ten bits
            "arena_extend_strategy": "kSameAsRequested",
            "gpu_mem_limit": torch.cuda.mem_get_info(device)[0],
        }
    session = onnxruntime.InferenceSession(graph, options, [(provider, settings)], enable_fallback=0)
    if session.get_providers()[0] != provider:  # it falls back to the CPU with only a line in its log
        raise RunError(f"ONNX Runtime could not start its {provider}; install this project's gpu extra")
    return session


def _exported(card: Card, precision: str) -> Path:
    from engine.models.nli.export import VERSION, export
    from engine.models.nli.packed import read_weights

    name = f"graph{VERSION}-{card.checkpoint.revision}-{precision}"
    return filled(cache_folder("nli", name), lambda folder: export(read_weights(card), precision, folder))
