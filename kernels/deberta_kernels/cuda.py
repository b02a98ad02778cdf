"""The operations on a GPU: cuBLAS's products, and Triton kernels for the rest."""

from contextlib import AbstractContextManager, nullcontext

import torch
import triton
from torch import Tensor
from torch.nn import functional

from deberta_kernels.attention import disentangled_attention, tiling
from deberta_kernels.model import LastLayer, Linear, Operations, Packing, ReadyLayer
from deberta_kernels.norm import add_layer_norm
from deberta_kernels.weights import Affine, Layer


class TritonOperations(Operations):
    """The device is a CPU only under Triton's interpreter."""

    def __init__(self, device: torch.device, dtype: torch.dtype = torch.float16) -> None:
        self.device, self.dtype = device, dtype
        capability = torch.cuda.get_device_capability(device) if device.type == "cuda" else (9, 0)
        self.block, self._launch = tiling(capability)

    def linear(self, affine: Affine, *, gelu: bool = False) -> Linear:
        weight, bias = (tensor.to(self.device, self.dtype) for tensor in affine)

        def apply(rows: Tensor) -> Tensor:
            rows = functional.linear(rows, weight, bias)
            return torch.ops.aten.gelu_(rows) if gelu else rows

        return apply

    def add_norm(self, update: Tensor, stream: Tensor, norm: Affine, eps: float) -> tuple[Tensor, Tensor]:
        rows, hidden = stream.shape
        with self._current():
            add_layer_norm[(rows,)](update, stream, *norm, eps, hidden, triton.next_power_of_2(hidden))
        return stream, update

    def attention(
        self,
        qkv: Tensor,
        position_keys: Tensor,
        position_queries: Tensor,
        packing: Packing,
        first_only: bool = False,
    ) -> Tensor:
        tokens, _, heads, head = qkv.shape
        if head < 16 or head & (head - 1):
            raise ValueError(f"the attention kernel needs heads of 16, 32, 64 or 128 values, not {head}")
        pairs = len(packing.lengths)
        context = qkv.new_empty(pairs if first_only else tokens, heads * head)
        blocks = 1 if first_only else triton.cdiv(max(packing.lengths), self.block)
        with self._current():
            disentangled_attention[(blocks, heads, pairs)](
                qkv,
                position_keys,
                position_queries,
                packing.bounds,
                context,
                heads,
                head,
                position_keys.shape[1],
                first_only,
                self.block,
                **self._launch,
            )
        return context

    def last_layer(self, layer: Layer, eps: float) -> LastLayer:
        block = ReadyLayer(layer, self, eps)

        def apply(stream: Tensor, hidden: Tensor, packing: Packing) -> Tensor:
            context = self.attention(*block.before_attention(hidden), packing, first_only=True)
            return block.after_attention(context, stream[packing.bounds[:-1]])[0]

        return apply

    def _current(self) -> AbstractContextManager[object]:
        """Triton launches on the thread's current device, wherever the tensors are."""
        return torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext()
