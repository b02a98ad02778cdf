"""Which lines the model reads for a claim. Training and scoring choose them in the same way."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from engine.detectors.grounding.claims import Claim, barred_lines
from engine.detectors.grounding.clues import Clues, clues_of
from engine.detectors.grounding.persons import speaks_of_self
from engine.detectors.grounding.source import WIDE_WINDOW, Barred, Chunk, Leads, Source, Window
from engine.detectors.grounding.words import Word, find_words
from engine.records import Row
from engine.text.language import detect_language
from engine.text.sentences import split_lines

# For each premise and hypothesis: what a head finds, which has the probability of `entailment`.
Reader = Callable[[Sequence[tuple[str, str, Clues]]], Awaitable[Sequence[Any]]]

_RECENT_SOURCES = 64  # answers to one source are often neighbours


class Grounds:
    """What an answer may rest on: its context and its tools' results, never the assistant's own turns."""

    def __init__(self, row: Row, said: tuple[Chunk, ...] = ()) -> None:
        self._row = row
        chunks = tuple(("chunk", at, text) for at, text in enumerate(row.context or ()))
        self.source, language = _parsed((*chunks, *self._turns("tool", ("tool",)), *said))
        # Words are no guide between languages. A text that is too short to tell counts as English.
        self.shares_language = language == detect_language(" ".join(s.claim for s in row.sentences))

    def turns_add_to(self, words: Sequence[Word]) -> bool:
        """Whether the user's or the system's turns hold any of the words that this lacks."""
        if said := self._said:
            for word in (word for word in words if word.kind != "function"):
                told, held = (own.index.shares(word).values() for own in (_parsed(said)[0], self.source))
                if max(told, default=0) > max(held, default=0):
                    return True
        return False

    def with_turns(self) -> "Grounds":
        return Grounds(self._row, self._said)

    def pair(self, claim: Claim, window: Window) -> tuple[str, str, Clues]:
        clues = clues_of(claim, window, self.source, self.mentioned, self.shares_language)
        return window.text, claim.hypothesis, clues

    @cached_property
    def _said(self) -> tuple[Chunk, ...]:
        """Of the question, only what the user says of themselves: its other statements are what is asked."""
        own = (line for line in split_lines(self._row.question or "") if speaks_of_self(line))
        return (*self._turns("said", ("user", "system")), *(("question", 0, line) for line in own))

    def _turns(self, kind: str, roles: tuple[str, ...]) -> tuple[Chunk, ...]:
        turns, context = enumerate(self._row.history), self._row.context or ()
        return tuple(
            (kind, at, turn.content)
            for at, turn in turns
            if turn.role in roles and turn.content not in context
        )

    @cached_property
    def mentioned(self) -> frozenset[str]:
        """The forms of the words that the user or the system has used."""
        said = (turn.content for turn in self._row.history if turn.role in ("user", "system"))
        return frozenset(word.form for text in (*said, self._row.question or "") for word in find_words(text))


class Look(NamedTuple):
    claim: Claim
    leads: Leads
    window: Window
    found: Any  # by the reader


def leads_of(claim: Claim, source: Source) -> Leads:
    return source.leads(claim.query_words, barred_lines(claim, source))


async def look_at(claims: Sequence[Claim], grounds: Grounds, read: Reader) -> list[Look]:
    """The window that holds a claim's words; where they lead nowhere, the one that supports it most."""
    source = grounds.source
    leads = [leads_of(claim, source) for claim in claims]
    looks = await _read(list(zip(claims, leads, map(source.window_for, leads), strict=True)), grounds, read)
    swept = [
        (at, window)
        for at, look in enumerate(looks)
        if look.found.entailment < 0.5
        for window in windows_to_sweep(look.window, grounds, look.leads.barred)
    ]
    others = await _read([(claims[at], leads[at], window) for at, window in swept], grounds, read)
    for (at, _), other in zip(swept, others, strict=True):
        if other.found.entailment > looks[at].found.entailment:
            looks[at] = other
    return looks


async def look_again(looks: Sequence[Look], grounds: Grounds, read: Reader) -> list[Look]:
    """Among more lines, unless it took a sweep to find these."""
    wider = [
        (claim, leads, grounds.source.window_for(leads, WIDE_WINDOW) if window.closest else window)
        for claim, leads, window, _ in looks
    ]
    return await _read(wider, grounds, read)


async def _read(wanted: list[tuple[Claim, Leads, Window]], grounds: Grounds, read: Reader) -> list[Look]:
    found = await read([grounds.pair(claim, window) for claim, _, window in wanted]) if wanted else ()
    return [Look(*own, one) for own, one in zip(wanted, found, strict=True)]


def windows_to_sweep(window: Window, grounds: Grounds, barred: Barred) -> list[Window]:
    is_lost = not window.closest or not grounds.shares_language
    has_more = len(window.places) < len(grounds.source.lines) - len(barred)
    return list(grounds.source.sweep(barred)) if is_lost and has_more else []


@lru_cache(_RECENT_SOURCES)
def _parsed(chunks: tuple[Chunk, ...]) -> tuple[Source, str]:
    source = Source(chunks)
    longest = sorted((line.text for line in source.lines), key=len, reverse=True)
    language = detect_language(" ".join(longest[:20]))
    # A record's keys are mostly English whatever its texts are in, and a flag has no other word.
    return source, language if language == "en" or not any(line.flag for line in source.lines) else "mixed"
