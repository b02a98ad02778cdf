"""Which statements of an answer could contradict each other.

An NLI model takes any two sentences to describe one scene, and so finds that "it opens at nine on weekdays"
contradicts "it opens at ten on Sundays". Items of a list, rows of a table, quoted speech and lines of verse
are separate scenes by their nature, so only prose is compared.
"""

import heapq
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from engine.records import Row
from engine.text.markdown import blocks
from engine.text.matching import Lines, terms

_RIVALS = 2  # earlier statements that each is read against


@dataclass(frozen=True, slots=True)
class Rivalry:
    sentence: int
    statement: str
    rivals: tuple[str, ...]
    passage: tuple[str, ...]  # the rivals and the statement just before, in the answer's order


def statements(claims: Sequence[str]) -> set[int]:
    """The places of the whole sentences. A line of verse may end in a stop, but runs on from a comma."""
    return {
        place
        for place, claim in enumerate(claims)
        if claim.endswith((".", "。")) and not (place and claims[place - 1].endswith((",", "，")))
    }


def in_prose(row: Row, places: Iterable[int]) -> list[int]:
    """Those of `row.sentences` that stand in no list or table."""
    answer, sentences = row.answer or "", row.sentences
    layout = list(blocks(answer, 0, len(answer)))
    starts = [block.start for block in layout]

    def is_listed(start: int | None) -> bool:
        before = 0 if start is None else bisect_right(starts, start)
        return before > 0 and layout[before - 1].form in ("item", "row")

    return [place for place in sorted(places) if not is_listed(sentences[place].start)]


def find_rivalries(claims: Sequence[str], places: Sequence[int]) -> Iterator[Rivalry]:
    """Each statement at `places`, with the earlier ones that share most rare words, or else the nearest."""
    lines = Lines(claims[place] for place in places)
    for at, place in enumerate(places[1:], 1):
        best = heapq.nlargest(
            _RIVALS, reversed(range(at)), key=lines.overlap(terms(lines.texts[at])).__getitem__
        )
        passage = tuple(lines.texts[other] for other in sorted({*best, at - 1}))
        yield Rivalry(place, claims[place], tuple(lines.texts[other] for other in best), passage)
