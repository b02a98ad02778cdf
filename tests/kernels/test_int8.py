"""The int8 linear layers against the same layers in fp32."""

import os
import subprocess
import sys

import pytest
import torch
from torch.nn import functional

from deberta_kernels.int8 import Int8Operations, _rotation, onednn_product, saturates
from deberta_kernels.weights import Affine
from engine.models.nli.backend import is_x86
from engine.models.nli.onnx import onnx_product

PRODUCTS = [onnx_product, *([onednn_product] if is_x86() else [])]


def layer(seed, inputs=256, tokens=600):
    """One channel is 40 times as large as the rest and carries nothing, like some of DeBERTa's."""
    random = torch.Generator().manual_seed(seed)
    rows, weight = torch.randn(tokens, inputs, generator=random), torch.randn(40, inputs, generator=random)
    rows[:, 3], weight[:, 3] = 40, 0
    rows *= 10 ** torch.empty(tokens, 1).uniform_(-1, 1, generator=random)
    return rows, Affine(weight / inputs**0.5, 0.1 * torch.randn(40, generator=random))


def normed(seed, inputs=256):
    """Rows of variance 1, with an outlier as above, and the gain and shift of their LayerNorm."""
    random = torch.Generator().manual_seed(seed)
    rows, affine = layer(seed, inputs)
    norm = Affine(0.5 + torch.rand(inputs, generator=random), 0.2 * torch.randn(inputs, generator=random))
    return functional.layer_norm(rows, [inputs]), affine, norm


def distance(found, expected):
    """Of the worst token, over the size of its own result."""
    return ((found - expected).norm(dim=1) / expected.norm(dim=1)).max().item()


def worst_error(operations, seed=0, **shape):
    rows, affine = layer(seed, **shape)
    return distance(operations.after_any(affine)(rows.to(operations.dtype)), functional.linear(rows, *affine))


def worst_error_after_norm(operations, seed=0, gelu=False, **shape):
    rows, affine, norm = normed(seed, **shape)
    found = operations.after_norm(affine, norm, gelu=gelu)(rows.to(operations.dtype))
    expected = functional.linear(rows * norm.weight + norm.bias, *affine)
    return distance(found, functional.gelu(expected) if gelu else expected)


@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize(("seed", "inputs"), [(0, 128), (1, 384), (2, 1024), (3, 192)])
def test_small_tokens_and_small_channels_keep_their_precision(product, seed, inputs):
    limit = 0.08 if saturates(product) else 0.06  # unrotated, it errs by 0.16
    assert worst_error(Int8Operations(torch.float32, product), seed, inputs=inputs) < limit


@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("inputs", "gelu"), [(192, False), (768, True), (1024, False)])
def test_one_product_applies_the_norms_gain_and_shift_the_bias_and_gelu(product, dtype, inputs, gelu):
    operations = Int8Operations(dtype, product)
    limit = 0.12 if saturates(product) else 0.07
    assert worst_error_after_norm(operations, inputs, gelu, inputs=inputs) < limit


def test_a_token_beyond_the_levels_is_clipped_and_does_not_wrap_around():
    # It is the rotation's first row, so it turns into one value of √128 deviations.
    rows, identity = _rotation(128)[:1], Affine(torch.eye(128), torch.zeros(128))
    norm = Affine(torch.ones(128), torch.zeros(128))
    linear = Int8Operations(torch.float32, PRODUCTS[-1]).after_norm(identity, norm)
    for own in (rows, -rows):
        torch.testing.assert_close(linear(own), own * 4 / 128**0.5, atol=0.01, rtol=0)


@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_token_gets_the_same_bits_in_any_batch(product, dtype):
    rows, affine, norm = normed(0)
    operations = Int8Operations(dtype, product)
    for linear in (operations.after_any(affine), operations.after_norm(affine, norm, gelu=True)):
        whole = linear(rows.to(dtype))
        for start, end in [(0, 1), (7, 20), (500, 600)]:
            assert torch.equal(linear(rows[start:end].to(dtype)), whole[start:end])


def test_tokens_and_weights_of_zeros_give_the_bias():
    rows, (weight, bias) = layer(0)
    operations = Int8Operations(torch.float32, PRODUCTS[-1])
    for own, affine in [(0 * rows, Affine(weight, bias)), (rows, Affine(0 * weight, bias))]:
        torch.testing.assert_close(operations.after_any(affine)(own), bias.expand(len(rows), -1))


@pytest.mark.skipif(not is_x86(), reason="only x86 saturates")
def test_a_cpu_that_stops_at_avx2_saturates_and_is_still_right():
    limited = {**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    done = subprocess.run([sys.executable, __file__], env=limited, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    saturated, error, after_norm = done.stdout.split()
    assert saturated == "True"
    assert float(error) < 0.06
    assert float(after_norm) < 0.12


if __name__ == "__main__":  # oneDNN reads its limit once
    limited = Int8Operations(torch.float32)
    print(saturates(onednn_product), worst_error(limited), worst_error_after_norm(limited))
