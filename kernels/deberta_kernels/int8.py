"""The linear layers in int8 on a CPU. Nothing is fitted, and no token's rounding depends on another token.

A few of DeBERTa's channels are far larger than the rest, and would take all of a token's 256 levels. So each
block of channels is first turned by a Hadamard matrix, which spreads them out. Its inverse is in the weights.
"""

import math
import random
from collections.abc import Callable

import torch
from torch import Tensor

from deberta_kernels.cpu import CpuOperations
from deberta_kernels.model import Linear
from deberta_kernels.weights import Affine

# From int8 weights [outputs, inputs] and each output's scale, a function from uint8 rows to fp32 ones.
Product = Callable[[Tensor, Tensor], Linear]

_BLOCK = 128
_ROWS = 512  # at once: more are no faster, and their fp32 results take memory


def onednn_product(weight: Tensor, scales: Tensor) -> Linear:
    """For x86. Elsewhere oneDNN may be absent, or fall back to a loop that is a thousand times slower."""
    packed, zeros = torch.ops.onednn.qlinear_prepack(weight, [_ROWS, weight.shape[1]]), scales.long() * 0
    return lambda rows: torch.ops.onednn.qlinear_pointwise(
        rows, 1.0, 0, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )


def saturates(product: Product) -> bool:
    """An x86 CPU without VNNI adds each two products in 16 bits, which hold them only if the rows have 7."""
    rows, weight = torch.full((64, 64), 255, dtype=torch.uint8), torch.full((64, 64), 127, dtype=torch.int8)
    return bool((product(weight, torch.ones(64))(rows) != 64 * 255 * 127).any())


class Int8Operations(CpuOperations):
    """`dtype` is that of the rotation and the attention. Meant for one batch on each core."""

    def __init__(self, dtype: torch.dtype, product: Product = onednn_product) -> None:
        super().__init__(dtype)
        self._scores_dtype = dtype
        self._product, self._dropped_bits = product, int(saturates(product))

    def linear(self, affine: Affine, *, gelu: bool = False) -> Linear:
        outputs, inputs = affine.weight.shape
        turn = _rotation(block := math.gcd(inputs, _BLOCK))
        rotate = super().linear(Affine(turn, torch.zeros(block)))
        turned = CpuOperations().linear(Affine(turn / block, torch.zeros(block)))
        weight = turned(affine.weight.reshape(-1, block)).view(outputs, inputs)
        scales = torch.maximum(weight.amax(1), -weight.amin(1)).clamp_(min=1e-30) / 127
        weight.div_(scales[:, None]).round_()
        multiply = self._product(weight.to(torch.int8), scales * 2**self._dropped_bits)
        sums, bias, dropped = weight.sum(1) * scales, affine.bias, self._dropped_bits

        def apply(rows: Tensor) -> Tensor:
            results = rows.new_empty(len(rows), outputs)
            for part, result in zip(rows.split(_ROWS), results.split(_ROWS), strict=True):
                levels, step, lowest = _quantised(rotate(part.view(-1, block)).view(-1, inputs), dropped)
                products = multiply(levels)
                result.copy_(torch.addcmul(bias, products, step, out=products).addcmul_(lowest, sums))
                if gelu:
                    torch.ops.aten.gelu_(result)
            return results

        return apply


def _rotation(size: int) -> Tensor:
    """With scattered signs, or what all channels have in common would gather in the first."""
    chance, matrix = random.Random(0), torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix * torch.tensor([1.0 if chance.random() < 0.5 else -1.0 for _ in range(size)])


def _quantised(rows: Tensor, dropped_bits: int) -> tuple[Tensor, Tensor, Tensor]:
    """Levels, and each row's step and lowest value: rows ≈ levels · 2^dropped_bits · step + lowest."""
    # Made for embedding tables, it is torch's one kernel that finds each row's range and rounds in one pass.
    packed = torch.ops.quantized.embedding_bag_byte_prepack(rows.float())
    levels, (step, lowest) = packed[:, :-8], packed[:, -8:].contiguous().view(torch.float32).split(1, 1)
    return (levels >> 1, step, lowest + step / 2) if dropped_bits else (levels.contiguous(), step, lowest)
