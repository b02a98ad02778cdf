"""The forward pass, written once over the operations that a device provides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional

from deberta_kernels.weights import Affine, Layer, Weights

Linear = Callable[[Tensor], Tensor]


@dataclass(frozen=True, slots=True)
class Packing:
    """Where each pair lies in the one matrix of tokens."""

    lengths: Sequence[int]
    bounds: Tensor  # [pairs + 1], on the device


# From the two results of `add_norm` to the fp32 output [pairs, hidden] for each pair's first token.
LastLayer = Callable[[Tensor, Tensor, Packing], Tensor]


class Linears(NamedTuple):
    qkv: Linear
    attended: Linear
    up: Linear
    down: Linear


class Operations(Protocol):
    device: torch.device
    dtype: torch.dtype  # of the products' operands; the residual stream is always fp32
    row_step: int = 1  # idle rows after the last pair fill a batch to a multiple of this

    def linear(self, affine: Affine, *, gelu: bool = False) -> Linear: ...

    def linears(self, layer: Layer) -> Linears:
        linear = self.linear
        return Linears(
            linear(layer.qkv), linear(layer.attended), linear(layer.up, gelu=True), linear(layer.down)
        )

    def add_norm(self, update: Tensor, stream: Tensor, norm: Affine, eps: float) -> tuple[Tensor, Tensor]:
        """LayerNorm(stream + update), in fp32 and as `linears` read it. May overwrite both."""

    def attention(
        self, qkv: Tensor, position_keys: Tensor, position_queries: Tensor, packing: Packing
    ) -> Tensor:
        """[tokens, 3, heads, head] to [tokens, hidden]."""

    def last_layer(self, layer: Layer, eps: float) -> LastLayer: ...


class ReadyLayer:
    """A layer, ready for a device."""

    def __init__(self, layer: Layer, operations: Operations, eps: float) -> None:
        device, dtype = operations.device, operations.dtype
        self._add_norm, self._eps = operations.add_norm, eps
        self._linears = operations.linears(layer)
        self._tables = layer.position_keys.to(device, dtype), layer.position_queries.to(device, dtype)
        self._attended_norm = _move(layer.attended_norm, device)
        self._down_norm = _move(layer.down_norm, device)

    def before_attention(self, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self._linears.qkv(hidden).unflatten(1, (3, len(self._tables[0]), -1)), *self._tables

    def after_attention(self, context: Tensor, stream: Tensor) -> tuple[Tensor, Tensor]:
        _, attended, up, down = self._linears
        stream, hidden = self._add_norm(attended(context), stream, self._attended_norm, self._eps)
        return self._add_norm(down(up(hidden)), stream, self._down_norm, self._eps)


class PackedDeberta:
    def __init__(self, weights: Weights, operations: Operations) -> None:
        device = operations.device
        self._operations = operations
        self._eps, self._max_length = weights.eps, weights.max_length
        self._embeddings = weights.embeddings.to(device)
        self._embeddings_norm = _move(weights.embeddings_norm, device)
        layers = weights.layers()
        self._blocks = [
            ReadyLayer(layer, operations, self._eps) for layer in islice(layers, weights.depth - 1)
        ]
        self._last_layer = operations.last_layer(next(layers), self._eps)
        self._pooler = _move(weights.pooler, device)
        self._classifier = _move(weights.classifier, device)

    def __call__(self, ids: Tensor, lengths: Sequence[int]) -> Tensor:
        """The pairs' token ids end to end, to fp32 logits [pairs, classes]."""
        return self.read(ids, lengths, ())[0]

    @torch.inference_mode()
    def read(self, ids: Tensor, lengths: Sequence[int], layers: Sequence[int]) -> tuple[Tensor, list[Tensor]]:
        """The logits, and the fp32 output [tokens, hidden] of each of `layers`: ascending, the first is 1."""
        if not all(0 < layer <= len(self._blocks) for layer in layers):
            raise ValueError(f"layers must be from 1 to {len(self._blocks)}; the last reads one token")
        if sum(lengths) != len(ids) or not 1 <= min(lengths) <= max(lengths) <= self._max_length:
            raise ValueError(
                f"lengths must be from 1 to {self._max_length}, and add up to the {len(ids)} ids"
            )
        operations = self._operations
        bounds = torch.tensor([0, *accumulate(lengths)], dtype=torch.int32, device=operations.device)
        packing = Packing(lengths, bounds)
        filled = functional.pad(ids, (0, -len(ids) % operations.row_step))
        stream = self._embeddings[filled.to(operations.device)].float()
        hidden = torch.zeros_like(stream, dtype=operations.dtype)
        stream, hidden = operations.add_norm(hidden, stream, self._embeddings_norm, self._eps)
        states = []
        for layer, block in enumerate(self._blocks, 1):
            context = operations.attention(*block.before_attention(hidden), packing)
            stream, hidden = block.after_attention(context, stream)
            if layer in layers:
                states.append(stream[: len(ids)].clone())  # the next layer may overwrite it
        first = self._last_layer(stream, hidden, packing)  # the classifier reads no other token
        pooled = functional.gelu(functional.linear(first, *self._pooler))
        return functional.linear(pooled, *self._classifier), states


def _move(affine: Affine, device: torch.device) -> Affine:
    return Affine(affine.weight.to(device), affine.bias.to(device))
