"""The operations on a CPU: oneDNN's products on prepacked weights, and attention pair by pair."""

import torch
from torch import Tensor
from torch.nn import functional

from deberta_kernels.cpu_attention import SIZE_STEP, attend
from deberta_kernels.last_layer import CpuLastLayer
from deberta_kernels.model import LastLayer, Linear, Operations, Packing
from deberta_kernels.weights import Affine, Layer

_USUAL_TOKENS = 1024  # oneDNN chooses a weight's layout for a number of rows


def has_bf16() -> bool:
    """Whether the CPU multiplies bf16 itself. Emulated, it is slower than fp32."""
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


class CpuOperations(Operations):
    """Meant for one batch on each core."""

    device = torch.device("cpu")
    row_step = SIZE_STEP

    def __init__(self, dtype: torch.dtype = torch.float32) -> None:
        self.dtype = dtype
        # A score's rounding is a share of its size, and softmax turns it into a share of a weight.
        self._scores_dtype = torch.float32

    def linear(self, affine: Affine, *, gelu: bool = False) -> Linear:
        weight, bias = affine.weight.to(self.dtype), affine.bias.to(self.dtype)
        half, onednn = self.dtype == torch.bfloat16, torch.ops.mkldnn
        prepack = torch.backends.mkldnn.is_available() and (not half or onednn._is_mkldnn_bf16_supported())
        fuse = gelu and prepack and half  # in fp32 the fused kernel is the slower
        if prepack:
            weight = onednn._reorder_linear_weight(weight, _USUAL_TOKENS)

        def apply(rows: Tensor) -> Tensor:
            if prepack:
                rows = onednn._linear_pointwise(rows, weight, bias, "gelu" if fuse else "none", [], "none")
            else:
                rows = functional.linear(rows, weight, bias)
            return torch.ops.aten.gelu_(rows) if gelu and not fuse else rows

        return apply

    def add_norm(self, update: Tensor, stream: Tensor, norm: Affine, eps: float) -> tuple[Tensor, Tensor]:
        stream = functional.layer_norm(stream.add_(update), stream.shape[1:], *norm, eps)
        return stream, stream.to(self.dtype)

    def attention(
        self, qkv: Tensor, position_keys: Tensor, position_queries: Tensor, packing: Packing
    ) -> Tensor:
        return attend(qkv, (position_keys, position_queries), packing.lengths, self._scores_dtype)

    def last_layer(self, layer: Layer, eps: float) -> LastLayer:
        return CpuLastLayer(layer, eps)
