"""The packed pass against transformers in fp32, one pair at a time."""

import json
import math
import os
import subprocess
import sys
from functools import partial

import pytest
import torch
from safetensors.torch import load_file

from deberta_kernels import cpu_attention
from deberta_kernels.cpu import CpuOperations
from deberta_kernels.int8 import Int8Operations
from deberta_kernels.model import PackedDeberta, Packing
from deberta_kernels.openblas import OpenBlasOperations
from deberta_kernels.weights import Weights
from engine.models.nli.packed import int8_product
from tests.tiny_models import tiny_deberta

LENGTHS = [1, 7, 130, 300, 512, 64, 65]

# Triton reads its interpreter switch when a kernel is defined, so this has a process of its own.
INTERPRET = """
import json, sys, torch
from pathlib import Path
from safetensors.torch import load_file
from deberta_kernels.attention import tiling
from deberta_kernels.cuda import TritonOperations
from deberta_kernels.model import PackedDeberta
from deberta_kernels.weights import Weights

folder, (ids, lengths) = Path(sys.argv[1]), json.load(sys.stdin)
weights = Weights(json.loads((folder / "config.json").read_text()), load_file(folder / "model.safetensors"))
logits = {}
for name, dtype, capability, pairs in json.loads(sys.argv[2]):
    operations = TritonOperations(torch.device("cpu"), getattr(torch, dtype))
    operations.block, _ = tiling(capability)
    some = lengths[:pairs]
    logits[name] = PackedDeberta(weights, operations)(torch.tensor(ids[: sum(some)]), some).tolist()
print(json.dumps(logits))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    # A width that is no power of two leaves part of the LayerNorm kernel's block empty.
    return tiny_deberta(tmp_path_factory.mktemp("deberta"), hidden_size=48, num_attention_heads=3)


@pytest.fixture(scope="module")
def weights(folder):
    return weights_in(folder)


def weights_in(folder):
    return Weights(json.loads((folder / "config.json").read_text()), load_file(folder / "model.safetensors"))


@pytest.fixture(scope="module")
def ids():
    return torch.randint(4, 700, (sum(LENGTHS),), generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def expected(folder, ids):
    return logits_of_transformers(folder, ids)


def logits_of_transformers(folder, ids):
    from transformers import AutoModelForSequenceClassification

    model = AutoModelForSequenceClassification.from_pretrained(folder).eval()
    with torch.inference_mode():
        return torch.cat([model(pair[None]).logits for pair in ids.split(LENGTHS)])


@pytest.mark.parametrize("by_head", [False, torch.backends.mkldnn.is_available()])
@pytest.mark.parametrize("operations", [CpuOperations, OpenBlasOperations])
def test_fp32_on_a_cpu_matches_transformers(weights, ids, expected, operations, by_head, monkeypatch):
    monkeypatch.setattr(cpu_attention, "_AVX512", by_head)
    torch.testing.assert_close(
        PackedDeberta(weights, operations())(ids, LENGTHS), expected, atol=2e-5, rtol=0
    )


def test_bf16_on_a_cpu_is_close_to_transformers(weights, ids, expected):
    logits = PackedDeberta(weights, CpuOperations(torch.bfloat16))(ids, LENGTHS)
    torch.testing.assert_close(logits.softmax(1), expected.softmax(1), atol=0.02, rtol=0)


@pytest.mark.parametrize("operations", [CpuOperations, partial(Int8Operations, product=int8_product())])
def test_the_last_layer_on_a_cpu_is_exact_in_any_precision(tmp_path, ids, operations):
    folder = tiny_deberta(tmp_path, num_hidden_layers=1)
    logits = PackedDeberta(weights_in(folder), operations(torch.bfloat16))(ids, LENGTHS)
    torch.testing.assert_close(logits, logits_of_transformers(folder, ids), atol=2e-5, rtol=0)


def test_attention_in_bf16_tells_apart_scores_that_bf16_cannot():
    # Both queries score the two keys 1024 and 1025, and only the second key's value is 1.
    qkv = torch.tensor([[[32, 1], [32, 0], [0, 0]], [[32, 1], [32, 1], [1, 1]]]).bfloat16()[:, :, None]
    table, packing = qkv.new_zeros(1, 3, 2), Packing([2], torch.tensor([0, 2]))
    context = CpuOperations(torch.bfloat16).attention(qkv, table, table, packing)
    torch.testing.assert_close(context.float(), torch.ones(2, 2).sigmoid(), atol=0.01, rtol=0)


@pytest.mark.parametrize("length", [2, 130])
@pytest.mark.parametrize("term", ["keys", "queries"])
def test_attention_in_bf16_tells_apart_position_scores_that_bf16_cannot(length, term):
    # Every distance scores 1024, but 0 scores 1025. Only the first token's value is 1.
    qkv = torch.tensor([[32, 1], [32, 1], [0, 0]]).repeat(length, 1, 1).bfloat16()[:, :, None]
    table = torch.tensor([32, 0]).repeat(1, 2 * length - 1, 1).bfloat16()
    qkv[0, 2], table[0, length - 1, 1] = 1, 1
    tables = (table, 0 * table) if term == "keys" else (0 * table, table)
    packing = Packing([length], torch.tensor([0, length]))
    context = CpuOperations(torch.bfloat16).attention(qkv, *tables, packing)
    assert context[0, 0].item() == pytest.approx(math.e / (math.e + length - 1), rel=0.01)


def test_a_limit_that_is_no_round_number_is_reached(folder, ids):
    config, state = json.loads((folder / "config.json").read_text()), load_file(folder / "model.safetensors")
    short, usual = (PackedDeberta(Weights(config, state, limit), CpuOperations()) for limit in (131, 512))
    torch.testing.assert_close(short(ids[:131], [131]), usual(ids[:131], [131]), atol=2e-5, rtol=0)


def test_the_fused_gelu_that_bf16_uses_is_the_exact_one():
    rows, weight, bias = torch.linspace(-4, 4, 64).view(8, 8), torch.eye(8), torch.zeros(8)
    fused = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "gelu", [], "none")
    torch.testing.assert_close(fused, torch.nn.functional.gelu(rows), atol=1e-5, rtol=0)


def test_the_interpreted_triton_kernels_match_transformers(folder, ids, expected):
    pytest.importorskip("triton")
    cases = [
        ("Ampere's tiles", "float32", (8, 0), 4),
        ("Hopper's", "float32", (9, 0), 7),
        ("half", "float16", (9, 0), 7),
    ]
    done = subprocess.run(
        [sys.executable, "-c", INTERPRET, folder, json.dumps(cases)],
        input=json.dumps([ids.tolist(), LENGTHS]),
        env={**os.environ, "TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    logits = json.loads(done.stdout)
    for name, dtype, _, pairs in cases:
        tolerance = 2e-5 if dtype == "float32" else 0.01
        torch.testing.assert_close(torch.tensor(logits[name]), expected[:pairs], atol=tolerance, rtol=0)


@pytest.mark.parametrize(("tokens", "lengths"), [(513, [513]), (5, [5, 0]), (5, [4])])
def test_lengths_that_do_not_describe_the_ids_are_refused(weights, tokens, lengths):
    with pytest.raises(ValueError, match="lengths must be from 1 to 512"):
        PackedDeberta(weights, CpuOperations())(torch.ones(tokens, dtype=torch.long), lengths)
