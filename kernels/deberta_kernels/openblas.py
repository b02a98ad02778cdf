"""fp32 products through NumPy's OpenBLAS, which outruns oneDNN and MKL on a CPU that stops at AVX2."""

import threading

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from deberta_kernels.cpu import CpuOperations
from deberta_kernels.model import Linear
from deberta_kernels.weights import Affine


def suits_openblas() -> bool:
    libraries = ThreadpoolController().select(internal_api="openblas")
    return torch.backends.cpu.get_cpu_capability() == "AVX2" and len(libraries) > 0


class _Results(threading.local):
    def __init__(self) -> None:
        self.by_width: dict[int, Tensor] = {}


class OpenBlasOperations(CpuOperations):
    """OpenBLAS must have one thread: more would spin on the cores that torch needs."""

    row_step = 1

    def __init__(self) -> None:
        super().__init__(torch.float32)
        self._results = _Results()

    def linear(self, affine: Affine, *, gelu: bool = False) -> Linear:
        weight, bias, kept = affine.weight.T.contiguous().numpy(), affine.bias.numpy(), self._results

        def apply(rows: Tensor) -> Tensor:
            # A result is spent before the next of its width. New ones of this size would fragment the heap.
            results = kept.by_width
            if len(results.get(len(bias), ())) < len(rows):
                results[len(bias)] = rows.new_empty(1 << len(rows).bit_length(), len(bias))
            result = results[len(bias)][: len(rows)]
            outputs = np.matmul(rows.numpy(), weight, out=result.numpy())
            outputs += bias
            return torch.ops.aten.gelu_(result) if gelu else result

        return apply
