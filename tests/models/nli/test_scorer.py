from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from deberta_kernels.openblas import OpenBlasOperations
from engine.errors import RunError, UsageError
from engine.models.nli.packed import PackedBackend
from engine.models.nli.scorer import NliScorer

PAIRS = [(f"It rained on day {n}. " * n, f"Day {n} was dry.") for n in (9, 1, 30, 2, 9, 17, 5, 31)]


@pytest.fixture(scope="module")
def expected(tiny, directly):
    return directly(tiny, PAIRS)


@pytest.fixture
def scorer(tiny, monkeypatch):
    monkeypatch.setattr("deberta_kernels.cpu.has_bf16", lambda: False)
    return NliScorer(tiny)


@pytest.fixture
def with_lanes(tiny, monkeypatch):
    def make(lanes):
        monkeypatch.setattr("deberta_kernels.cpu.has_bf16", lambda: False)
        monkeypatch.setattr("engine.models.nli.packed._operations", lambda *_: (OpenBlasOperations(), lanes))
        return NliScorer(tiny)

    return make


@pytest.mark.parametrize("backend", ["packed", "onnx", "reference"])
def test_each_backend_matches_transformers_in_the_order_given(tiny, expected, backend):
    scorer = NliScorer(tiny, backend)
    assert scorer.backend == backend
    np.testing.assert_allclose(
        scorer.predict(PAIRS), expected, atol=1e-5 if scorer.precision == "float32" else 0.03
    )


def test_the_default_on_a_cpu_is_packed(scorer):
    assert (scorer.backend, scorer.precision) == ("packed", "float32")


def test_no_pairs_give_an_empty_array(scorer):
    assert scorer.predict([]).shape == (0, 3)


@pytest.mark.parametrize("pair", ["ab", ("one",), ("premise", None), 7])
def test_what_is_no_pair_of_texts_is_refused_by_its_place(scorer, pair):
    with pytest.raises(UsageError, match="pair 1 is"):
        scorer.predict([("a", "b"), pair])


def test_empty_texts_and_half_an_emoji_are_scored(scorer):
    np.testing.assert_allclose(scorer.predict([("", ""), ("cut \ud83d", "off")]).sum(axis=1), 1)


def test_a_device_that_is_not_there_is_refused(tiny):
    with pytest.raises(UsageError, match='"cuda:99" is not on this machine'):
        NliScorer(tiny, device="cuda:99")


def test_a_call_longer_than_what_is_sorted_at_once_keeps_its_order(scorer, expected, monkeypatch):
    monkeypatch.setattr("engine.models.nli.scorer._PAIRS_AT_ONCE", 3)
    np.testing.assert_allclose(scorer.predict(iter(PAIRS)), expected, atol=1e-5)


def test_threads_share_a_scorer(scorer, expected):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda shift: scorer.predict(PAIRS[shift:] + PAIRS[:shift]), range(6)))
    for shift, result in enumerate(results):
        np.testing.assert_allclose(result, np.roll(expected, -shift, axis=0), atol=1e-5)
    assert scorer.pairs == 6 * len(PAIRS)


def test_the_counters_move_after_each_batch(with_lanes, monkeypatch):
    scorer = with_lanes(1)
    seen, logits = [], PackedBackend.logits
    monkeypatch.setattr(PackedBackend, "logits", lambda *args: seen.append(scorer.pairs) or logits(*args))
    scorer.token_budget = 12
    scorer.predict([("a", "the the")] * 5)  # [CLS] a [SEP] the the [SEP]
    assert seen == [0, 2, 4]
    assert (scorer.pairs, scorer.tokens, scorer.padded_tokens) == (5, 30, 30)


def test_lanes_keep_the_order_and_leave_the_callers_threads_alone(with_lanes, expected):
    threads = torch.get_num_threads()
    np.testing.assert_allclose(with_lanes(3).predict(PAIRS), expected, atol=1e-5)
    with ThreadPoolExecutor(1) as pool:
        assert torch.get_num_threads() == pool.submit(torch.get_num_threads).result() == threads


def memory_for(tokens, monkeypatch):
    logits = PackedBackend.logits

    def limited(backend, batch):
        if sum(len(pair.ids) for pair in batch) > tokens:
            torch.empty(2**60, dtype=torch.uint8)  # the allocator's own error
        return logits(backend, batch)

    monkeypatch.setattr(PackedBackend, "logits", limited)


@pytest.mark.parametrize("lanes", [1, 2])
def test_out_of_memory_halves_the_budget_for_good(with_lanes, lanes, expected, monkeypatch, caplog):
    scorer = with_lanes(lanes)
    scorer.token_budget = 2048
    memory_for(500, monkeypatch)
    np.testing.assert_allclose(scorer.predict(PAIRS), expected, atol=1e-5)
    assert 250 < scorer.token_budget / lanes <= 500
    assert "ran out of memory" in caplog.text
    assert scorer.pairs == len(PAIRS)
    caplog.clear()
    scorer.predict(PAIRS)
    assert not caplog.text


def test_out_of_memory_on_one_pair_stops(scorer, monkeypatch):
    memory_for(10, monkeypatch)
    with pytest.raises(RunError, match="out of memory on cpu with one pair"):
        scorer.predict(PAIRS)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_logit_that_is_not_finite_never_becomes_a_score(scorer, monkeypatch, value):
    monkeypatch.setattr(PackedBackend, "logits", lambda *_: np.array([[0, value, 0]]))
    with pytest.raises(RunError, match="not finite"):
        scorer.predict(PAIRS[:1])


def test_certain_neutrality_still_has_a_contradiction_ratio(scorer, monkeypatch):
    monkeypatch.setattr(PackedBackend, "logits", lambda *_: np.array([[-900.0, 900.0, -900.0]]))
    entailment, _, contradiction = scorer.predict(PAIRS[:1])[0].astype(np.float32)
    assert contradiction / (contradiction + entailment) == 0.5


def test_the_warm_up_takes_the_memory_of_reading_states_too_and_counts_nothing(scorer, monkeypatch):
    read, sizes = scorer._model.read, []
    monkeypatch.setattr(scorer._model, "read", lambda *call: sizes.append(len(call[0])) or read(*call))
    monkeypatch.setattr(scorer, "device", "cuda")
    scorer.warm_up()
    assert sum(sizes) >= 1
    assert (scorer.pairs, scorer.tokens) == (0, 0)
