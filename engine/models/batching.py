"""The requests of many rows become a few large calls, without duplicates."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

Item = Any  # hashable

_FLUSH_SECONDS = 0.003
_BUDGETS_PER_CALL = 4  # the scorer sorts a call's pairs by length, so a larger call pads less


@dataclass(slots=True)
class _Call:
    items: list[Item] = field(default_factory=list)
    tokens: int = 0
    results: Sequence[Any] = ()
    done: asyncio.Event = field(default_factory=asyncio.Event)


class Batcher:
    """Two calls run at a time: one is prepared while the other holds the model."""

    def __init__(
        self,
        run: Callable[[list[Item]], Awaitable[Sequence[Any]]],
        tokens: Callable[[Item], int],
        budget: Callable[[], int],
    ) -> None:
        self._run = run
        self._tokens = tokens
        self._budget = budget  # the tokens of a batch
        self._places: dict[Item, tuple[_Call, int]] = {}  # waiting or running
        self._waiting: deque[_Call] = deque()
        self._running: dict[int, asyncio.Task[None]] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def results(self, items: Sequence[Item]) -> list[Any]:
        places = [self._places.get(item) or self._enqueue(item) for item in items]
        self._flush_soon()
        for call, _ in places:
            if not call.results:
                await call.done.wait()
        return [call.results[at] for call, at in places]

    def _enqueue(self, item: Item) -> tuple[_Call, int]:
        if not self._waiting or self._waiting[-1].tokens >= self._budget() * _BUDGETS_PER_CALL:
            self._waiting.append(_Call())
        call = self._waiting[-1]
        call.tokens += self._tokens(item)
        place = self._places[item] = call, len(call.items)
        call.items.append(item)
        return place

    def _flush_soon(self) -> None:
        if self._timer is None and self._waiting:
            self._timer = asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self._flush)

    def _flush(self) -> None:
        """An idle scorer takes whatever waits; a busy one is handed a next call only if it fills a batch."""
        self._timer = None
        while self._waiting and len(self._running) < (2 if self._waiting[0].tokens >= self._budget() else 1):
            call = self._waiting.popleft()
            self._running[id(call)] = asyncio.create_task(self._make(call))

    async def _make(self, call: _Call) -> None:
        try:
            call.results = await self._run(call.items)
        except Exception as error:
            call.results = [error] * len(call.items)
        for item in call.items:
            del self._places[item]
        call.done.set()
        del self._running[id(call)]
        self._flush_soon()
