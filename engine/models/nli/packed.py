"""deberta_kernels' forward pass: no padding, on a CPU or with Triton on CUDA."""

from collections.abc import Sequence

import numpy as np
import torch
from safetensors.torch import load_file

from deberta_kernels.cpu import CpuOperations, has_bf16
from deberta_kernels.int8 import Int8Operations, Product, onednn_product
from deberta_kernels.model import Operations, PackedDeberta
from deberta_kernels.weights import Weights
from engine.models.nli.backend import is_x86
from engine.models.nli.batches import Padding
from engine.models.nli.card import Card, weight_files
from engine.models.nli.tokens import Encoded


def read_weights(card: Card) -> Weights:
    state: dict[str, torch.Tensor] = {}
    for path in weight_files(card.checkpoint.folder()):
        state |= (
            load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        )
    return Weights(card.config, state, card.max_length)


class PackedBackend:
    padding: Padding | None = None

    def __init__(self, card: Card, device: str, precision: str) -> None:
        self.precision = precision
        operations, self.lanes = _operations(device, precision)
        self._model = PackedDeberta(read_weights(card), operations)

    def logits(self, batch: Sequence[Encoded]) -> np.ndarray:
        ids = torch.from_numpy(np.concatenate([pair.ids for pair in batch]))
        return self._model(ids, [len(pair.ids) for pair in batch]).cpu().numpy()

    def read(self, batch: Sequence[Encoded], layers: Sequence[int]) -> tuple[np.ndarray, torch.Tensor]:
        ids = torch.from_numpy(np.concatenate([pair.ids for pair in batch]))
        logits, states = self._model.read(ids, [len(pair.ids) for pair in batch], layers)
        return logits.cpu().numpy(), torch.stack(states)


def int8_product() -> Product:
    if is_x86():
        return onednn_product
    from engine.models.nli.onnx import onnx_product

    return onnx_product


def _operations(device: str, precision: str) -> tuple[Operations, int]:
    """The operations, and how many batches they should be given at once."""
    if precision == "int8":
        around = torch.bfloat16 if has_bf16() else torch.float32
        return Int8Operations(around, int8_product()), torch.get_num_threads()
    dtype = getattr(torch, precision)
    if device != "cpu":
        from deberta_kernels.cuda import TritonOperations

        return TritonOperations(torch.device(device), dtype), 1
    from deberta_kernels.openblas import OpenBlasOperations, suits_openblas

    openblas = dtype == torch.float32 and suits_openblas()
    return OpenBlasOperations() if openblas else CpuOperations(dtype), torch.get_num_threads()
