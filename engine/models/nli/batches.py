"""Which pairs go through the model together. Knows lengths, and nothing of the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.models.nli.tokens import Encoded

_GPU_TOKENS = 32_768
MEMORY_SHARE = 0.06  # of what is free; several scorers share a card with the generator


@dataclass(frozen=True, slots=True)
class Padding:
    step: int  # widths are multiples of this: few shapes, which suit the matrix units
    share: float  # of a batch that may be padding
    slack: int  # tokens of padding that cost less than one more batch does

    @staticmethod
    def on(device: str) -> "Padding":
        return Padding(1, 0.02, 0) if device == "cpu" else Padding(8, 0.04, 64)

    def width(self, length: int) -> int:
        return -(-length // self.step) * self.step


def batch_size(lengths: Sequence[int], padding: Padding | None) -> int:
    """The tokens that the model computes, padding included."""
    return len(lengths) * padding.width(max(lengths)) if padding else sum(lengths)


def next_batch(lengths: Sequence[int], budget: int, padding: Padding | None) -> int:
    """How many of these pairs, longest first, make the next batch."""
    tokens = lengths[0]
    for count in range(1, len(lengths)):
        tokens += lengths[count]
        size = (count + 1) * padding.width(lengths[0]) if padding else tokens
        wasteful = (
            padding
            and padding.width(lengths[count]) < padding.width(lengths[0])
            and size - tokens > max(padding.slack, padding.share * size)
        )
        if size > budget or wasteful:
            return count
    return len(lengths)


def pad(batch: Sequence[Encoded], padding: Padding, pad_id: int) -> dict[str, np.ndarray]:
    """The inputs of a transformers model, or of its export."""
    lengths = np.array([len(pair.ids) for pair in batch])
    places = np.arange(padding.width(lengths.max()))
    mask = places < lengths[:, None]
    ids = np.full(mask.shape, pad_id, dtype=np.int64)
    ids[mask] = np.concatenate([pair.ids for pair in batch])
    second = mask & (places >= np.array([pair.second for pair in batch])[:, None])
    return {
        "input_ids": ids,
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": second.astype(np.int64),
    }


def token_budget(config: Mapping[str, Any], max_length: int, device: str, *, padded: bool) -> int:
    """What free memory allows, up to the size beyond which a batch is no faster."""
    import torch

    if device == "cpu":
        import psutil

        # ONNX Runtime's products slow down once a batch outgrows the cores' caches; others gain nothing.
        least = 512 if padded else 1024
        free, enough = psutil.virtual_memory().available, max(least, 256 * torch.get_num_threads())
    else:
        free, enough = torch.cuda.mem_get_info(device)[0], _GPU_TOKENS
    # Values alive for each token: the widest layer's, and a padded backend's rows of attention scores.
    values = 16 * config.get("hidden_size", 1024)
    if padded:
        values += 6 * config.get("num_attention_heads", 16) * max_length
    return max(max_length, min(enough, int(MEMORY_SHARE * free / (4 * values))))
