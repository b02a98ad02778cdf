"""A feeder tokenises for the worker's scorer, and gets what the worker itself would."""

import asyncio
import pickle
import socket
from typing import NamedTuple

import numpy as np
import pytest

from engine.models.access import Queues
from engine.models.nli.scorer import NliScorer
from engine.models.queues import Ledger, NliQueue
from engine.records import Unscorable
from engine.runtime import lending
from engine.runtime.link import Link
from tests.tiny_models import tiny_deberta

PAIRS = [
    ("it is", "it was not"),
    ("", "she is"),
    ("it is", ""),
    ("The mill is old. " * 40, "a mill is by the river"),
    ("the mill " * 50, "a mill is by the river " * 20),
]


class Sums(NamedTuple):
    layers: tuple[int, ...] = (1,)

    def __call__(self, states, notes):
        if "bad" in notes:
            raise ValueError("not finite")
        return [
            (note, *own.offsets.ravel().tolist(), *own.probabilities, own.likeness.sum().item())
            for own, note in zip(states, notes, strict=True)
        ]


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    folder = tiny_deberta(tmp_path_factory.mktemp("short"), max_position_embeddings=64)
    return NliScorer(folder, "reference")


def by_feeders(scorer, *asks):
    """Each asks from a feeder of its own, all at once."""
    lender = lending.Lender(Queues({}, {"nli_model": {"nli": NliQueue(scorer)}}), Ledger())

    async def feed(ask):
        _lending, link = [await Link.over(end, lender) for end in socket.socketpair()]
        return await ask(
            lending.borrowed(pickle.loads(pickle.dumps(lender.offer())), link).scorers["nli_model"]["nli"]
        )

    async def together():
        return await asyncio.gather(*map(feed, asks))

    return asyncio.run(together())


def test_the_models_process_tokenises_nothing_and_the_results_are_the_same(scorer, monkeypatch):
    noted = [(*pair, note) for note, pair in enumerate(PAIRS)]
    chances, sums = scorer.predict(PAIRS), Sums()(scorer.read(PAIRS, (1,)), range(len(PAIRS)))
    monkeypatch.setattr(scorer, "_tokenizer", None)
    some, others, read, more = by_feeders(
        scorer,
        lambda queue: queue.predict(PAIRS[:2]),
        lambda queue: queue.predict(PAIRS[2:]),
        lambda queue: queue.read(noted[:4], Sums()),
        lambda queue: queue.read(noted[4:], Sums()),
    )
    assert np.concatenate((some, others)) == pytest.approx(chances, abs=1e-5)
    assert read + more == [pytest.approx(own, abs=1e-3) for own in sums]


@pytest.mark.parametrize("can_tokenise", [True, False])
def test_a_pair_that_breaks_the_scorer_fails_alone(scorer, monkeypatch, can_tokenise):
    if not can_tokenise:
        monkeypatch.setattr(lending, "fit_for_states", None)
    noted = [("it is", "it was", note) for note in ("a", "bad", "c")]
    ((first, error, last),) = by_feeders(scorer, lambda queue: queue.results(noted, Sums()))
    assert (first[0], type(error), last[0]) == ("a", Unscorable, "c")
