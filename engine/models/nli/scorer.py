"""NliScorer: tokenise, window, sort, batch, and put the results back in order."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from os import PathLike, fspath
from typing import Any

import numpy as np

from engine.errors import RunError, UsageError
from engine.models.checkpoints import Checkpoint, find_checkpoint
from engine.models.nli.backend import out_of_memory
from engine.models.nli.batches import batch_size, next_batch, token_budget
from engine.models.nli.card import Card, read_card
from engine.models.nli.choice import candidates, load_best
from engine.models.nli.probe import probe_pairs
from engine.models.nli.states import PairStates, claim_states, joined
from engine.models.nli.timing import layers_read
from engine.models.nli.tokens import Encoded, PairTokenizer
from engine.models.nli.windows import Grid, combine, fit_for_states, fit_pairs, windows_of

_PAIRS_AT_ONCE = 4096  # tokenised and sorted together; bounds the memory of a call of any size


def check_nli(
    checkpoint: Checkpoint, backend: str, labels: Sequence[str] | None, precision: str = "auto"
) -> None:
    """Raise the UsageError that loading would, without reading weights."""
    candidates(read_card(checkpoint, labels), backend, "cpu", precision)


class NliScorer:
    """Scores (premise, claim) pairs. Threads may share one.

    `labels` names the classes in order, for a checkpoint that does not. `backend` and `precision` say what
    really runs. `pairs`, `tokens`, `padded_tokens` and `seconds` count the model's work, batch by batch.
    """

    def __init__(
        self,
        model: str | PathLike[str] | Checkpoint | Card,
        backend: str = "auto",
        *,
        labels: Sequence[str] | None = None,
        device: str | None = None,
        precision: str = "auto",
    ) -> None:
        if not isinstance(model, Checkpoint | Card):
            model = find_checkpoint(fspath(model))
        self.card = card = model if isinstance(model, Card) else read_card(model, labels)
        self.chunk_words = card.format.chunk_words
        self.device = _device(device)
        choices = candidates(card, backend, self.device, precision)
        self._tokenizer = PairTokenizer(card)
        (self.backend, self.precision), self._model = load_best(card, choices, self.device, self._tokenizer)
        padded = self._model.padding is not None
        self.token_budget = token_budget(card.config, card.max_length, self.device, padded=padded)
        self.pairs = self.tokens = self.padded_tokens = 0
        self.seconds = 0.0
        self._lock = _turns_on(self.device)
        self._map: Callable[..., Iterator[Any]] = map
        if self._model.lanes > 1:
            from engine.models.nli.lanes import Lanes

            self._map = Lanes(self._model.lanes).map

    def predict(self, pairs: Iterable[tuple[str, str]]) -> np.ndarray:
        """[pairs, 3]: P(entailment), P(neutral), P(contradiction). The first and last are never 0."""
        pairs = list(pairs)
        for index, pair in enumerate(pairs):
            texts = pair if isinstance(pair, tuple | list | np.ndarray) else ()
            if len(texts) != 2 or not all(isinstance(text, str) for text in texts):
                raise UsageError(f"pair {index} is {pair!r:.80}; give two texts, (premise, claim)")
        results = np.empty((len(pairs), 3))
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            grids = fit_pairs(pairs[start : start + _PAIRS_AT_ONCE], self._tokenizer)
            results[start : start + len(grids)] = self.predict_fitted(grids)
        return results

    def read(self, pairs: Sequence[tuple[str, str]], layers: Sequence[int]) -> list[PairStates]:
        """The probabilities of each pair, with the claim's states in these inner layers. The first is 1."""
        return self.read_fitted(fit_for_states(pairs, self._tokenizer), layers)

    def predict_fitted(self, grids: Sequence[Grid]) -> np.ndarray:
        with self._lock:
            logits = self._logits(windows_of(grids))
        return combine(grids, self.card.probabilities(logits))

    def read_fitted(self, grids: Sequence[Grid], layers: Sequence[int]) -> list[PairStates]:
        with self._lock:
            logits, kept = self._states(windows := windows_of(grids), layers)
        found = [
            PairStates(probabilities, window.offsets, *states)
            for probabilities, window, states in zip(
                self.card.probabilities(logits), windows, kept, strict=True
            )
        ]
        if len(found) == len(grids):
            return found
        each = iter(found)
        return [joined([[next(each) for _ in part] for part in grid]) for grid in grids]

    def warm_up(self) -> None:
        """On a GPU, take the memory of the largest batch now, before a generator claims what is left."""
        if self.device != "cpu":
            longest = probe_pairs(self._tokenizer)[-1]
            with self._lock:
                counts = self.pairs, self.tokens, self.padded_tokens, self.seconds
                batch = [longest] * (self.token_budget // len(longest.ids))
                self._logits(batch)
                if layers := layers_read(self.card):
                    self._states(batch, layers)
                self.pairs, self.tokens, self.padded_tokens, self.seconds = counts

    def _states(self, encoded: list[Encoded], layers: Sequence[int]) -> tuple[np.ndarray, list[Any]]:
        def run(batch: Sequence[Encoded]) -> tuple[np.ndarray, Sequence[Any]]:
            logits, states = self._model.read(batch, layers)
            return logits, claim_states(batch, states)

        return self._run(encoded, run)

    def _logits(self, encoded: list[Encoded]) -> np.ndarray:
        return self._run(encoded, lambda batch: (self._model.logits(batch), ()))[0]

    def _run(
        self, encoded: list[Encoded], run: Callable[[Sequence[Encoded]], tuple[np.ndarray, Sequence[Any]]]
    ) -> tuple[np.ndarray, list[Any]]:
        """`run` gives a batch's logits, and anything else that it keeps of each pair."""
        kept: list[Any] = [None] * len(encoded)
        order = list(range(len(encoded)))
        logits = np.empty((len(encoded), len(self.card.columns)), dtype=np.float32)
        done = 0
        while done < len(order):
            left = sorted(order[done:], key=lambda index: -len(encoded[index].ids))
            places = self._batches([len(encoded[index].ids) for index in left])
            order[done:] = [left[place] for own in places for place in own]
            batches = [[encoded[left[place]] for place in own] for own in places]
            outputs, started = self._map(run, batches), time.perf_counter()
            for batch in batches:
                lengths = [len(pair.ids) for pair in batch]
                size = batch_size(lengths, self._model.padding)
                try:
                    output, others = next(outputs)
                except Exception as error:
                    if not out_of_memory(error):
                        raise
                    self._halve(size, len(batch))
                    break
                logits[order[done : done + len(batch)]] = output
                for index, other in zip(order[done : done + len(batch)], others, strict=False):
                    kept[index] = other
                done += len(batch)
                self.pairs += len(batch)
                self.tokens += sum(lengths)
                self.padded_tokens += size
                self.seconds += (now := time.perf_counter()) - started
                started = now
            else:
                next(outputs, None)  # lets the lanes give the libraries their threads back
        if not np.isfinite(logits).all():
            raise RunError(
                f"the NLI backend {self.backend} in {self.precision} gave a logit that is not finite for "
                f"{self.card.checkpoint.name}; try --nli-backend reference"
            )
        return logits, kept

    def _batches(self, lengths: list[int]) -> Sequence[Sequence[int]]:
        """Places among the lengths, which descend. The lanes share the budget, and get about equal loads."""
        budget, lanes = self.token_budget, self._model.lanes
        if lanes > 1 and self._model.padding is None:
            from engine.models.nli.lanes import dealt

            return dealt(lengths, lanes, budget // lanes)
        if lanes > 1:
            rounds = -(-sum(lengths) // budget)
            budget = min(budget // lanes, sum(lengths) // (rounds * lanes) + lengths[-1])
        batches, start = [], 0
        while start < len(lengths):
            end = start + next_batch(lengths[start:], budget, self._model.padding)
            batches.append(range(start, end))
            start = end
        return batches

    def _halve(self, size: int, pairs: int) -> None:
        if pairs == 1:
            raise RunError(
                f"the NLI scorer ran out of memory on {self.device} with one pair of {size} tokens; "
                "free some, or choose a smaller --nli-model"
            )
        self.token_budget = size // 2 * self._model.lanes
        logging.getLogger(__name__).warning(
            "the NLI scorer ran out of memory at %d tokens a batch; going on with %d", size, size // 2
        )


@cache
def _turns_on(device: str) -> threading.Lock:
    """Scorers take turns, so that their batches' memory does not add up, and their seconds do."""
    return threading.Lock()


def _device(asked: str | None) -> str:
    import torch

    if asked is None:
        return "cuda" if torch.cuda.is_available() else "cpu"
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cpu", *(["cuda"] if gpus else []), *gpus]
    if str(asked) not in present:
        raise UsageError(f'device "{asked}" is not on this machine; choose from {", ".join(present)}')
    return str(asked)
