"""The last layer on a CPU, for each pair's first token alone, and always in fp32.

One query needs no keys or values: it goes back through the keys' weight to meet the tokens themselves, and
their weighted mean goes through the values' weight. That leaves so little work that rounding would save no
time. And mDeBERTa's scores in this layer are too large for bf16's eight bits.
"""

import torch
from torch import Tensor
from torch.nn import functional

from deberta_kernels.model import Packing
from deberta_kernels.weights import Affine, Layer


class CpuLastLayer:
    def __init__(self, layer: Layer, eps: float) -> None:
        self._layer, self._eps = layer, eps
        heads, distances, head = layer.position_keys.shape
        self._query, key, self._value = map(Affine, layer.qkv.weight.chunk(3), layer.qkv.bias.chunk(3))
        self._key_weight = key.weight.unflatten(0, (heads, head))
        # The position terms from the first token to each. The keys' bias matters only in them.
        self._position_keys = layer.position_keys[:, distances // 2 :]
        position_queries = layer.position_queries.flip(1)[:, distances // 2 :]
        self._position_bias = (position_queries @ key.bias.view(heads, head, 1))[:, :, 0]
        self._position_weight = (position_queries @ self._key_weight).transpose(0, 1).contiguous()

    def __call__(self, stream: Tensor, hidden: Tensor, packing: Packing) -> Tensor:
        layer, (heads, head, _) = self._layer, self._key_weight.shape
        first = stream[packing.bounds[:-1]]
        queries = functional.linear(first, *self._query).unflatten(1, (heads, head)).transpose(0, 1)
        asked = queries @ self._key_weight  # [heads, pairs, hidden]
        by_place = queries @ self._position_keys.mT + self._position_bias[:, None]
        means = torch.empty_like(asked)
        for pair, tokens in enumerate(stream.tensor_split(packing.bounds[1:].tolist())[:-1]):
            scores = torch.addmm(by_place[:, pair, : len(tokens)], asked[:, pair], tokens.T)
            scores += (tokens[:, None] @ self._position_weight[: len(tokens)].mT)[:, 0].T
            means[:, pair] = scores.softmax(1) @ tokens
        values = means @ self._value.weight.unflatten(0, (heads, head)).mT
        context = values.transpose(0, 1).flatten(1) + self._value.bias
        first = self._norm(first + functional.linear(context, *layer.attended), layer.attended_norm)
        inner = functional.gelu(functional.linear(first, *layer.up))
        return self._norm(first + functional.linear(inner, *layer.down), layer.down_norm)

    def _norm(self, rows: Tensor, norm: Affine) -> Tensor:
        return functional.layer_norm(rows, rows.shape[1:], *norm, self._eps)
