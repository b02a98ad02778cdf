"""The lean definition of DeBERTa-v3: a checkpoint with all that depends on no input worked out.

With d = i - j, query i scores key j as  q[i]·k[j] + q[i]·position_key[d] + k[j]·position_query[d].
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

# A setting's name: the value that this pass implements, and transformers' default.
_REQUIRED: dict[str, tuple[object, object]] = {
    "model_type": ("deberta-v2", None),
    "relative_attention": (True, False),
    "share_att_key": (True, False),
    "position_biased_input": (False, True),
    "norm_rel_ebd": ("layer_norm", "none"),
    "type_vocab_size": (0, 0),
    "conv_kernel_size": (0, 0),
    "hidden_act": ("gelu", "gelu"),
    "pooler_hidden_act": ("gelu", "gelu"),
}


def unsupported(config: Mapping[str, Any]) -> str | None:
    """Why a transformers configuration is not DeBERTa-v3's, if it is not."""
    for name, (needed, default) in _REQUIRED.items():
        if config.get(name, default) != needed:
            return f"its {name} is {config.get(name, default)!r}, not {needed!r}"
    terms = config.get("pos_att_type") or []
    if set(terms.split("|") if isinstance(terms, str) else terms) != {"c2p", "p2c"}:
        return f"its pos_att_type is {terms!r}, not c2p and p2c"
    if config.get("position_buckets", -1) < 1:
        return "it has no position_buckets"
    hidden = config["hidden_size"]
    head = hidden // config["num_attention_heads"]
    if config.get("embedding_size", hidden) != hidden or config.get("attention_head_size", head) != head:
        return "its embeddings or its heads are not of the usual width"
    return None


class Affine(NamedTuple):
    weight: Tensor
    bias: Tensor


@dataclass(frozen=True, slots=True)
class Layer:
    """In fp32. The attention's scale is folded into the queries."""

    input_norm: Affine  # the one before this layer, which has been applied
    qkv: Affine
    position_keys: Tensor  # [heads, 2·max_length - 1, head]; j - i = 0 in the middle
    position_queries: Tensor  # the same, by i - j
    attended: Affine
    attended_norm: Affine
    up: Affine
    down: Affine
    down_norm: Affine


class Weights:
    """Reads a transformers configuration and state dict, one layer at a time."""

    def __init__(self, config: Mapping[str, Any], state: Mapping[str, Tensor], max_length: int = 512) -> None:
        if reason := unsupported(config):
            raise ValueError(f"not a DeBERTa-v3 model: {reason}")
        self._config, self._state = config, state
        self.max_length = max_length
        self.depth: int = config["num_hidden_layers"]
        self.hidden: int = config["hidden_size"]
        self.heads: int = config["num_attention_heads"]
        self.eps: float = config.get("layer_norm_eps", 1e-7)
        self.embeddings = state["deberta.embeddings.word_embeddings.weight"]  # in the stored precision
        self.embeddings_norm = self._affine("deberta.embeddings.LayerNorm")
        self.pooler = self._affine("pooler.dense")
        self.classifier = self._affine("classifier")

    def layers(self) -> Iterator[Layer]:
        table = self._state["deberta.encoder.rel_embeddings.weight"].float()
        norm = self._affine("deberta.encoder.LayerNorm")
        positions = functional.layer_norm(table, (self.hidden,), *norm, self.eps)
        rows = self._rows_by_distance().to(table.device)
        scale = 1 / math.sqrt(3 * self.hidden // self.heads)

        def by_head(projection: Affine, order: Tensor) -> Tensor:
            projected = functional.linear(positions, *projection)[order]
            return projected.unflatten(1, (self.heads, -1)).transpose(0, 1).contiguous()

        input_norm = self.embeddings_norm
        for index in range(self.depth):
            name = f"deberta.encoder.layer.{index}"
            query, key, value = (
                self._affine(f"{name}.attention.self.{part}_proj") for part in ("query", "key", "value")
            )
            query = Affine(query.weight * scale, query.bias * scale)
            layer = Layer(
                input_norm=input_norm,
                qkv=Affine(*(torch.cat(parts) for parts in zip(query, key, value, strict=True))),
                position_keys=by_head(key, rows.flip(0)),
                position_queries=by_head(query, rows),
                attended=self._affine(f"{name}.attention.output.dense"),
                attended_norm=self._affine(f"{name}.attention.output.LayerNorm"),
                up=self._affine(f"{name}.intermediate.dense"),
                down=self._affine(f"{name}.output.dense"),
                down_norm=self._affine(f"{name}.output.LayerNorm"),
            )
            input_norm = layer.down_norm
            yield layer

    def _affine(self, name: str) -> Affine:
        return Affine(self._state[f"{name}.weight"].float(), self._state[f"{name}.bias"].float())

    def _rows_by_distance(self) -> Tensor:
        """Each distance's row of the position table: exact when near, on a logarithmic scale when far."""
        buckets = self._config["position_buckets"]
        farthest = self._config.get("max_relative_positions", -1)
        if farthest < 1:
            farthest = self._config.get("max_position_embeddings", 512)
        near = buckets // 2
        distance = torch.arange(1 - self.max_length, self.max_length)
        # In fp32, as in training: a rounding decides which bucket a distance on a border falls in.
        ratio = torch.log(distance.abs().clamp(min=near) / near) / torch.tensor((farthest - 1) / near).log()
        far = (torch.ceil(ratio * (near - 1)).long() + near) * distance.sign()
        return (torch.where(distance.abs() <= near, distance, far) + buckets).clamp(0, 2 * buckets - 1)
