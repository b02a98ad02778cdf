"""Attention on a CPU, pair by pair, in pieces that a core's own cache holds."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

_BLOCK_ROWS = {torch.float32: 64, torch.bfloat16: 128}
_CACHED_SCORES = 2**17
# torch's batched fp32 products are MKL's on x86, and on AMD's CPUs half as fast as oneDNN's or less.
# oneDNN takes one head a call, which pays from this many tokens.
_LONG = 128
_X86 = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()


def attend(qkv: Tensor, tables: Sequence[Tensor], lengths: Sequence[int], dtype: torch.dtype) -> Tensor:
    """`Operations.attention`, computed in `dtype`. The tables are the position keys and queries."""
    tokens, _, heads, head = qkv.shape
    tables = [_within(table, max(lengths)).to(dtype) for table in tables]
    contexts = qkv.new_empty(tokens, heads, head)
    for pair, context in zip(qkv.split(list(lengths)), contexts.split(list(lengths)), strict=True):
        by_head = qkv.new_empty(3, heads, len(pair), head, dtype=dtype).copy_(pair.permute(1, 2, 0, 3))
        parts = *by_head, *(_within(table, len(pair)) for table in tables)
        if _X86 and dtype == torch.float32 and len(pair) >= _LONG:
            for result, *own in zip(context.unbind(1), *parts, strict=True):
                result.copy_(_one_head(*own))
            continue
        # A call in bf16 costs more than a miss of the cache does.
        step = max(1, _CACHED_SCORES // len(pair) ** 2) if dtype == torch.float32 else heads
        for start in range(0, heads, step):
            some = slice(start, start + step)
            context[:, some] = _some_heads(*(part[some] for part in parts)).transpose(0, 1)
    return contexts.flatten(1)


def _within(table: Tensor, length: int) -> Tensor:
    """The distances that occur among so many tokens."""
    middle = table.shape[1] // 2
    return table[:, middle - length + 1 : middle + length]


def _one_head(
    query: Tensor, key: Tensor, value: Tensor, position_keys: Tensor, position_queries: Tensor
) -> Tensor:
    """All [tokens or distances, head]."""
    scores = _product(query, key)
    scores.add_(_lined_up(_product(query, position_keys)))
    scores.add_(_lined_up(_product(key, position_queries)).T)
    return _product(torch.softmax(scores, 1, out=scores), value.T)


def _product(rows: Tensor, others: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(rows, others, None, "none", [], "")


def _some_heads(
    query: Tensor, key: Tensor, value: Tensor, position_keys: Tensor, position_queries: Tensor
) -> Tensor:
    """All [heads, tokens or distances, head]."""
    heads, length, _ = query.shape
    scores = query.new_empty(heads, length, length)
    for rows, term in _by_distance(key, position_queries):
        scores[:, :, rows] = term.mT
    for rows, term in _by_distance(query, position_keys):
        scores[:, rows].add_(term)
    return torch.bmm(scores.baddbmm_(query, key.mT).softmax(2), value)


def _by_distance(vectors: Tensor, table: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """A position term by blocks of rows. Fewer distances occur in a block than in the whole."""
    length = vectors.shape[1]
    blocks = -(-length // _BLOCK_ROWS[table.dtype])
    for block in range(blocks):
        start, end = length * block // blocks, length * (block + 1) // blocks
        distances = table[:, length - end : 2 * length - 1 - start]
        if table.dtype == torch.bfloat16:  # oneDNN needs it dense, and torch's own copy would transpose it
            distances = distances.contiguous()
        yield slice(start, end), _lined_up(torch.bmm(vectors[:, start:end], distances.mT))


def _lined_up(products: Tensor) -> Tensor:
    """From [..., rows, distances] to [..., rows, tokens]: a row stride of one less lines the distances up."""
    *heads, rows, width = products.shape
    strides = *products.stride()[:-2], width - 1, 1
    return products.as_strided((*heads, rows, width - rows + 1), strides, rows - 1)
