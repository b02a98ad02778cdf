"""One queue for each model: the requests of many rows become large batches, without duplicates."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np

from engine.errors import RunError
from engine.models.batching import Batcher, Item
from engine.models.generators.endpoint import SERVED
from engine.models.generators.interface import Generator, Request
from engine.models.nli.states import Head
from engine.records import Generation, Status, Unscorable

if TYPE_CHECKING:
    from engine.models.nli.parcels import Parcel
    from engine.models.nli.scorer import NliScorer

Pair = tuple[str, str]
NotedPair = tuple[str, str, Hashable]  # with what a head needs to know of it
Make = Callable[[], Awaitable[tuple[Generation, ...]]]

_BYTES_PER_TOKEN = 4


class Scorer(Protocol):
    @property
    def backend(self) -> str: ...
    @property
    def token_budget(self) -> int: ...
    @property
    def pairs(self) -> int: ...
    @property
    def tokens(self) -> int: ...
    @property
    def seconds(self) -> float: ...
    def predict(self, pairs: Sequence[Pair]) -> np.ndarray: ...


class NliQueue:
    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.head_seconds = 0.0  # of CPU
        self._batchers: dict[tuple[Callable[..., Any], Head | None], Batcher] = {}
        self._threads = ThreadPoolExecutor(2, "nli")

    async def predict(self, pairs: Sequence[Pair]) -> np.ndarray:
        return np.array(_checked(await self.results(pairs))) if pairs else np.empty((0, 3), np.float32)

    async def read(self, pairs: Sequence[NotedPair], head: Head) -> list[Any]:
        """Of an NliScorer: what the head makes of each pair's inner states and its note."""
        return _checked(await self.results(pairs, head))

    def results(self, items: Sequence[Pair | NotedPair], head: Head | None = None) -> Awaitable[list[Any]]:
        """An item that fails has its error for a result."""
        return self._batcher(self.call, head, _about_so_many_tokens).results(items)

    async def results_of(self, parcel: "Parcel", head: Head | None) -> list[Any]:
        """Likewise, of an NliScorer. Several parcels may make one call."""
        (found,) = await self._batcher(self._call_with_parcels, head, lambda own: len(own.ids)).results(
            [parcel]
        )
        return [found] * len(parcel.shapes) if isinstance(found, Exception) else found

    async def call(self, head: Head | None, items: list[Item]) -> list[Any]:
        pairs, notes = [item[:2] for item in items], [item[2] for item in items] if head else ()
        return await asyncio.wrap_future(self._threads.submit(self._score, self._work, pairs, notes, head))

    async def _call_with_parcels(self, head: Head | None, parcels: list["Parcel"]) -> list[list[Any]]:
        scorer = cast("NliScorer", self.scorer)

        def work(grids: list[Any], head: Head | None) -> Any:
            return scorer.read_fitted(grids, head.layers) if head else scorer.predict_fitted(grids)

        grids = [grid for parcel in parcels for grid in parcel.grids()]
        notes = [note for parcel in parcels for note in parcel.notes]
        found = iter(await asyncio.wrap_future(self._threads.submit(self._score, work, grids, notes, head)))
        return [list(islice(found, len(parcel.shapes))) for parcel in parcels]

    def _batcher(self, call: Callable[..., Any], head: Head | None, tokens: Callable[[Item], int]) -> Batcher:
        if (batcher := self._batchers.get((call, head))) is None:
            batcher = Batcher(partial(call, head), tokens, lambda: self.scorer.token_budget)
            self._batchers[call, head] = batcher
        return batcher

    def _score(
        self, work: Callable[..., Any], pairs: list[Any], notes: Sequence[Any], head: Head | None
    ) -> list[Any]:
        """Halve a failing call until the pair at fault stands alone."""
        try:
            found = work(pairs, head)
            if not head:
                return np.asarray(found).tolist()
            started, results = time.thread_time(), list(head(found, notes))
            self.head_seconds += time.thread_time() - started
            return results
        except Exception as error:
            try:
                self._work([("It is day.", "It is night.")], head)
            except Exception:
                return [RunError(f"the NLI scorer has stopped working: {error}")] * len(pairs)
            if len(pairs) == 1:
                return [
                    Unscorable(Status.FAILED, f"The NLI scorer failed on one of the row's pairs: {error}")
                ]
        halves = slice(len(pairs) // 2), slice(len(pairs) // 2, None)
        return [one for half in halves for one in self._score(work, pairs[half], notes[half], head)]

    def _work(self, pairs: list[Pair], head: Head | None) -> Any:
        return cast("NliScorer", self.scorer).read(pairs, head.layers) if head else self.scorer.predict(pairs)


def _about_so_many_tokens(item: Pair | NotedPair) -> int:
    return len((item[0] + item[1]).encode(errors="replace")) // _BYTES_PER_TOKEN + 3


def _checked(results: list[Any]) -> list[Any]:
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results


@dataclass(slots=True)
class Ledger:
    """Generations by request key, in memory: those known beforehand, and the new ones."""

    stored: dict[str, tuple[Generation, ...]] = field(default_factory=dict)
    new: dict[str, tuple[Generation, ...]] = field(default_factory=dict)

    async def recall(self, key: str, make: Make) -> tuple[Generation, ...]:
        """The replies that stand for this request, which `make` is asked for only if there are none."""
        return self.stored.get(key) or self.new.get(key) or self.new.setdefault(key, await make())


class GenerationQueue:
    def __init__(self, generator: Generator, model: str) -> None:
        self.generator = generator
        self.requests = 0  # that reached the generator
        self._model = model
        self._running: dict[str, asyncio.Future[tuple[Generation, ...]]] = {}

    async def generate(
        self, request: Request, ledger: Ledger, first: int | None = None
    ) -> tuple[Generation, ...]:
        """Its replies, or only the `first` so many.

        A request's key may hold only its first replies. The rest are then a request of their own.
        """
        wanted = min(first or request.count, request.count)
        found: tuple[Generation, ...] = ()
        while len(found) < wanted:
            rest = replace(request, count=request.count - len(found), seed=request.seed + len(found))
            key = hashlib.sha256(ascii((self._model, astuple(rest))).encode()).hexdigest()[:32]
            lacking = replace(rest, count=wanted - len(found))
            found += await ledger.recall(key, partial(self._generate, key, lacking))
            if self._is_served and 2 * sum(one.cut_off and not one.text for one in found) > request.count:
                raise Unscorable(
                    Status.FAILED,
                    "The model reached the token limit before it wrote anything; turn its thinking off with "
                    "--request-fields, or raise --max-tokens and --judge-max-tokens.",
                )
        if found and all(one.refused for one in found[:wanted]):  # beside other replies, they are samples too
            raise Unscorable(Status.ABSTAINED, f"The model refused: {found[0].text[:300]}")
        return found[:wanted]

    @property
    def _is_served(self) -> bool:
        return getattr(self.generator, "backend", None) == SERVED

    async def _generate(self, key: str, request: Request) -> tuple[Generation, ...]:
        if key not in self._running:
            self.requests += 1
            self._running[key] = asyncio.create_task(self._replies(request))
            self._running[key].add_done_callback(lambda _: self._running.pop(key))
        return await asyncio.shield(self._running[key])

    async def _replies(self, request: Request) -> tuple[Generation, ...]:
        generations = await asyncio.wrap_future(self.generator.submit(request))
        if not (1 if self._is_served else request.count) <= len(generations) <= request.count:
            raise RuntimeError(f"the generator returned {len(generations)} replies of {request.count}")
        return generations
