"""A worker's models and tools, as its other processes use them. There is still one of each."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, cast

from engine.evidence.publications import Citation, CitationMatch
from engine.evidence.toolbox import Toolbox
from engine.models.access import Queues
from engine.models.batching import Item
from engine.models.generators.interface import Request
from engine.models.nli.card import Card
from engine.models.nli.parcels import Parcel
from engine.models.nli.states import Head
from engine.models.nli.tokens import PairTokenizer
from engine.models.nli.windows import fit_for_states, fit_pairs
from engine.models.queues import GenerationQueue, Ledger, Make, NliQueue
from engine.records import Generation
from engine.runtime.link import Link


@dataclass(frozen=True, slots=True)
class Offer:
    """What is known of the models without asking them."""

    writers: Mapping[str, SimpleNamespace]  # as `Queues` has them
    scorers: Mapping[str, Mapping[str, SimpleNamespace]]
    served_logprobs: bool
    tools: Toolbox | None
    has_retriever: bool


class Lender:
    """Serves a `Link` in the process that holds the models, where all requests still meet in one queue."""

    def __init__(self, queues: Queues, ledger: Ledger) -> None:
        self._queues: Any = queues
        self._ledger = ledger

    def offer(self) -> Offer:
        queues = self._queues
        writers = {role: _facts(queue.generator, "backend") for role, queue in queues.writers.items()}
        scorers = {
            role: {
                name: _facts(queue.scorer, "backend", "token_budget", "chunk_words", "card")
                for name, queue in own.items()
            }
            for role, own in queues.scorers.items()
        }
        # A copy, without the connections that it has opened.
        tools = queues.tools and replace(queues.tools)
        return Offer(writers, scorers, queues.served_logprobs, tools, queues.retriever is not None)

    def head_seconds(self) -> float:
        return sum(queue.head_seconds for own in self._queues.scorers.values() for queue in own.values())

    def generate(self, role: str, request: Request, first: int | None) -> Awaitable[Any]:
        return self._queues.writers[role].generate(request, self._ledger, first)

    def score(self, role: str, name: str, head: Head | None, pairs: Parcel | list[Item]) -> Awaitable[Any]:
        queue = self._queues.scorers[role][name]
        return queue.results_of(pairs, head) if isinstance(pairs, Parcel) else queue.results(pairs, head)

    def search(self, query: str, count: int) -> Awaitable[Any]:
        return self._queues.retriever.search(query, count)

    def look_up(self, citation: Citation) -> Awaitable[Any]:
        return self._queues.tools.look_up(citation)

    def run(self, source: str, calls: Sequence[str]) -> Awaitable[Any]:
        return self._queues.tools.sandbox.run(source, calls)


class LendersLedger(Ledger):
    """It keeps nothing: the lender looks each request up, and saves its replies."""

    async def recall(self, key: str, make: Make) -> tuple[Generation, ...]:
        return await make()


def borrowed(offer: Offer, link: Link) -> Queues:
    def remote(method: str) -> Any:
        return SimpleNamespace(**{method: partial(link.call, method)})

    tools = None
    if offer.tools:
        sandbox: Any = offer.tools.sandbox and remote("run")
        tools = replace(_Tools(**_fields(offer.tools), link=link), sandbox=sandbox)
    return Queues(
        {role: _Writer(facts, partial(link.call, "generate", role)) for role, facts in offer.writers.items()},
        {
            role: {
                name: _Scorer(facts, partial(link.call, "score", role, name)) for name, facts in own.items()
            }
            for role, own in offer.scorers.items()
        },
        offer.served_logprobs,
        tools=tools,
        retriever=remote("search") if offer.has_retriever else None,
    )


class _Writer(GenerationQueue):
    def __init__(self, generator: Any, call: Callable[..., Awaitable[Any]]) -> None:
        super().__init__(generator, "")
        self._call = call

    async def generate(
        self, request: Request, ledger: Ledger, first: int | None = None
    ) -> tuple[Generation, ...]:
        return await ledger.recall(
            "", partial(self._call, request, first)
        )  # a row's ledger counts its passes


class _Scorer(NliQueue):
    def __init__(self, scorer: Any, call: Callable[..., Awaitable[Any]]) -> None:
        super().__init__(scorer)
        self._card = scorer.card
        self._call = call

    async def call(self, head: Head | None, items: list[Item]) -> list[Any]:
        return await self._call(head, self._parcel(head, items) or items)

    def _parcel(self, head: Head | None, items: list[Item]) -> Parcel | None:
        """None for a scorer that is no NliScorer, which reads text."""
        if not isinstance(self._card, Card):
            return None
        try:
            grids = (fit_for_states if head else fit_pairs)([item[:2] for item in items], self._tokenizer)
        except Exception:  # the lender then finds the pair at fault, and fails it alone
            return None
        return Parcel.of(grids, [item[2] for item in items] if head else ())

    @cached_property
    def _tokenizer(self) -> PairTokenizer:
        return PairTokenizer(self._card)


@dataclass(frozen=True)
class _Tools(Toolbox):
    link: Link | None = None

    async def look_up(self, citation: Citation) -> tuple[str, CitationMatch]:
        return await cast(Link, self.link).call("look_up", citation)


def _facts(model: object, *names: str) -> SimpleNamespace:
    """Its work is counted where it runs."""
    known = {name: getattr(model, name, None) for name in names}
    return SimpleNamespace(**known, pairs=0, tokens=0, seconds=0.0)


def _fields(tools: Toolbox) -> dict[str, Any]:
    return {field.name: getattr(tools, field.name) for field in fields(tools)}
