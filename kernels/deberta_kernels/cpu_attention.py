"""Attention on a CPU, pair by pair, in pieces that the cache holds."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

# oneDNN compiles and keeps half a megabyte for each shape that it meets, so sizes are rounded up to this.
SIZE_STEP = 16
_BLOCK_ROWS = {torch.float32: 64, torch.bfloat16: 128}
_CACHED_SCORES = 2**19
# torch's batched fp32 products are MKL's on x86, and on AMD's CPUs with AVX-512 half as fast as oneDNN's.
# oneDNN takes one head a call, which pays there from this many tokens. With only AVX2 it never does.
_LONG = 128
_AVX512 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def attend(qkv: Tensor, tables: Sequence[Tensor], lengths: Sequence[int], dtype: torch.dtype) -> Tensor:
    """`Operations.attention`, computed in `dtype`. The tables are the position keys and queries."""
    tokens, _, heads, head = qkv.shape
    sizes = [min(_size(length, dtype), tables[0].shape[1] // 2 + 1) for length in lengths]
    tables = [_within(table, max(sizes)).to(dtype) for table in tables]
    contexts, start = qkv.new_empty(tokens, heads, head), 0
    for length, size in zip(lengths, sizes, strict=True):
        pair, context = qkv[start : start + length], contexts[start : start + length]
        start += length
        by_head = qkv.new_empty(3, heads, size, head, dtype=dtype)
        by_head[:, :, :length], by_head[:, :, length:] = pair.permute(1, 2, 0, 3), 0
        parts = *by_head, *(_within(table, size) for table in tables)
        if _head_by_head(length, dtype):
            for result, *own in zip(context.unbind(1), *parts, strict=True):
                result.copy_(_one_head(length, *own))
            continue
        # A call in bf16 costs more than a miss of the cache does.
        step = max(1, _CACHED_SCORES // size**2) if dtype == torch.float32 else heads
        for first in range(0, heads, step):
            some = slice(first, first + step)
            context[:, some] = _some_heads(length, *(part[some] for part in parts)).transpose(0, 1)
    contexts[start:] = 0
    return contexts.flatten(1)


def _head_by_head(length: int, dtype: torch.dtype) -> bool:
    return _AVX512 and dtype == torch.float32 and length >= _LONG


def _size(length: int, dtype: torch.dtype) -> int:
    through_onednn = dtype == torch.bfloat16 or _head_by_head(length, dtype)
    return length + -length % SIZE_STEP if through_onednn else length


def _within(table: Tensor, length: int) -> Tensor:
    """The distances that occur among so many tokens."""
    middle = table.shape[1] // 2
    return table[:, middle - length + 1 : middle + length]


def _one_head(
    length: int, query: Tensor, key: Tensor, value: Tensor, position_keys: Tensor, position_queries: Tensor
) -> Tensor:
    """All [tokens or distances, head]. The first `length` tokens are real."""
    scores = _product(query, key)
    scores.add_(_lined_up(_product(query, position_keys)))
    scores.add_(_lined_up(_product(key, position_queries)).T)
    scores[:, length:] = -torch.inf
    return _product(torch.softmax(scores, 1, out=scores), value.T)[:length]


def _product(rows: Tensor, others: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(rows, others, None, "none", [], "")


def _some_heads(
    length: int, query: Tensor, key: Tensor, value: Tensor, position_keys: Tensor, position_queries: Tensor
) -> Tensor:
    """The same, with heads as the first dimension."""
    heads, size, _ = query.shape
    scores = query.new_empty(heads, size, size)
    for rows, term in _by_distance(key, position_queries):
        scores[:, :, rows] = term.mT
    for rows, term in _by_distance(query, position_keys):
        scores[:, rows].add_(term)
    scores.baddbmm_(query, key.mT)[:, :, length:] = -torch.inf
    return torch.bmm(scores.softmax(2), value)[:, :length]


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
