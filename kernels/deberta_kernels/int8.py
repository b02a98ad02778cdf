"""The linear layers in int8 on a CPU. Nothing is fitted, and no token's rounding depends on another token.

A few of DeBERTa's channels are far larger than the rest, and would take all of a token's 256 levels. So each
block of channels is first turned by a Hadamard matrix, which spreads them out. Its inverse is in the weights.

The integer kernels fuse a scale for each output, but none for each token. The two widest results need none:
their rows come from a LayerNorm, and before its gain and shift all tokens have the same length.
"""

import math
import random
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from deberta_kernels.cpu import CpuOperations
from deberta_kernels.model import Linear, Linears
from deberta_kernels.weights import Affine, Layer

_BLOCK = 128
_USUAL_TOKENS = 512
_DEVIATIONS = 4  # that the levels span each way: for 8 bits, a normal variable errs least there


class Product(Protocol):
    def __call__(
        self, weight: Tensor, scales: Tensor, bias: Tensor, dtype: torch.dtype, *, gelu: bool = False
    ) -> Linear:
        """From uint8 rows to rows · weightᵀ · scales + bias. The weight is int8 [outputs, inputs]."""


def onednn_product(
    weight: Tensor, scales: Tensor, bias: Tensor, dtype: torch.dtype, *, gelu: bool = False
) -> Linear:
    """For x86. Elsewhere oneDNN may be absent, or fall back to a loop that is a thousand times slower."""
    packed = torch.ops.onednn.qlinear_prepack(weight, [_USUAL_TOKENS, weight.shape[1]])
    zeros, after = scales.long() * 0, "gelu" if gelu else "none"
    return lambda rows: torch.ops.onednn.qlinear_pointwise(
        rows, 1.0, 0, packed, scales, zeros, bias, 1.0, 0, dtype, after, [], "none"
    )


def saturates(product: Product) -> bool:
    """An x86 CPU without VNNI adds each two products in 16 bits, which hold them only if the rows have 7."""
    rows, weight = torch.full((64, 64), 255, dtype=torch.uint8), torch.full((64, 64), 127, dtype=torch.int8)
    multiply = product(weight, torch.ones(64), torch.zeros(64), torch.float32)
    return bool((multiply(rows) != 64 * 255 * 127).any())


class Int8Operations(CpuOperations):
    """`dtype` is that of the rotation and the attention."""

    def __init__(self, dtype: torch.dtype, product: Product = onednn_product) -> None:
        super().__init__(dtype)
        self._scores_dtype = dtype
        self._product, self._dropped_bits = product, int(saturates(product))

    def linears(self, layer: Layer) -> Linears:
        # Attention only mixes tokens, so values that are turned within each head give a turned context.
        turn = _rotation(layer.position_keys.shape[2])
        (*weights, values), (*biases, value_bias) = (part.chunk(3) for part in layer.qkv)
        qkv = Affine(
            torch.cat([*weights, _turned(values.T, turn).T]), torch.cat([*biases, _turned(value_bias, turn)])
        )
        return Linears(
            self.after_norm(qkv, layer.input_norm),
            self._by_token(layer.attended, turn),
            self.after_norm(layer.up, layer.attended_norm, gelu=True),
            self.after_any(layer.down),
        )

    def add_norm(self, update: Tensor, stream: Tensor, norm: Affine, eps: float) -> tuple[Tensor, Tensor]:
        """The second result lacks the norm's gain and shift, which `after_norm` has in its weights."""
        standard = functional.layer_norm(stream.add_(update), stream.shape[1:], eps=eps)
        return torch.addcmul(norm.bias, standard, norm.weight, out=stream), standard.to(self.dtype)

    def after_norm(self, affine: Affine, norm: Affine, *, gelu: bool = False) -> Linear:
        """For rows of variance 1. The rotation scales them to levels, and the product does all the rest."""
        turn, zero = _rotation(affine.weight.shape[1]), 128 >> self._dropped_bits
        turn = (turn * zero / _DEVIATIONS / math.sqrt(len(turn))).to(self.dtype).float()
        weight, scales = _rounded(affine.weight * norm.weight, turn)
        bias = affine.bias + affine.weight @ norm.bias - zero * weight.sum(1) * scales
        rotate, multiply = self._rotate(turn), self._product(weight, scales, bias, self.dtype, gelu=gelu)
        return lambda rows: multiply(rotate(rows).round_().add_(zero).clamp_(0, 2 * zero - 1).byte())

    def after_any(self, affine: Affine) -> Linear:
        """For rows of any size. The result is in fp32."""
        turn = _rotation(affine.weight.shape[1])
        rotate, multiply = self._rotate(turn), self._by_token(affine, turn)
        return lambda rows: multiply(rotate(rows))

    def _by_token(self, affine: Affine, turn: Tensor) -> Linear:
        """For rows that are turned already. Each has a scale of its own."""
        weight, scales = _rounded(affine.weight, turn)
        sums, bias, dropped = weight.sum(1) * scales, affine.bias, self._dropped_bits
        multiply = self._product(weight, scales * 2**dropped, 0 * bias, torch.float32)

        def apply(rows: Tensor) -> Tensor:
            levels, step, lowest = _quantised(rows, dropped)
            products = multiply(levels)
            return torch.addcmul(bias, products, step, out=products).addcmul_(lowest, sums)

        return apply

    def _rotate(self, turn: Tensor) -> Linear:
        block = self.linear(Affine(turn, torch.zeros(len(turn))))
        return lambda rows: block(rows.view(-1, len(turn))).view(rows.shape)


def _rotation(channels: int) -> Tensor:
    """For one block. With scattered signs, or what all channels have in common would gather in the first."""
    size, chance, matrix = math.gcd(channels, _BLOCK), random.Random(0), torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix * torch.tensor([1.0 if chance.random() < 0.5 else -1.0 for _ in range(size)])


def _turned(rows: Tensor, turn: Tensor) -> Tensor:
    block = CpuOperations().linear(Affine(turn, torch.zeros(len(turn))))
    return block(rows.reshape(-1, len(turn))).view(rows.shape)


def _rounded(weight: Tensor, turn: Tensor) -> tuple[Tensor, Tensor]:
    """The weight for turned rows in int8, and each output's scale."""
    weight = _turned(weight, turn / turn[0].square().sum())
    scales = torch.maximum(weight.amax(1), -weight.amin(1)).clamp_(min=1e-30) / 127
    return weight.div_(scales[:, None]).round_().to(torch.int8), scales


def _quantised(rows: Tensor, dropped_bits: int) -> tuple[Tensor, Tensor, Tensor]:
    """Levels, and each row's step and lowest value: rows ≈ levels · 2^dropped_bits · step + lowest."""
    # Made for embedding tables, it is torch's one kernel that finds each row's range and rounds in one pass.
    packed = torch.ops.quantized.embedding_bag_byte_prepack(rows.float())
    levels, (step, lowest) = packed[:, :-8], packed[:, -8:].contiguous().view(torch.float32).split(1, 1)
    return (levels >> 1, step, lowest + step / 2) if dropped_bits else (levels.contiguous(), step, lowest)
