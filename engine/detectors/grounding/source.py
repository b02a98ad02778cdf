"""A source of any length, and the window of its lines that speaks of a claim."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from engine.detectors.grounding.index import WordIndex
from engine.detectors.grounding.lines import Line, chunk_lines, chunk_title, spelt_out
from engine.detectors.grounding.persons import said_back, speaks_of_self
from engine.detectors.grounding.words import Word, find_words
from engine.records import Quote
from engine.text.pronouns import opens_with_pronoun

Barred = frozenset[int]  # the lines that may not speak for a claim
Chunk = tuple[
    str, int, str
]  # "chunk", "question", or a turn: "tool" or "said"; its place in the row; its text

WIDE_WINDOW = 950  # bytes

_COVERING_LINES = 8
_WHOLE = 1_000_000  # a claim's weight. Its shares are whole numbers, so that equal ones tie
_LEAST_GAIN = 0.04 * _WHOLE  # for one more covering line
# In bytes. A window grows from the least to the most with the share of the claim that its best line lacks.
_LEAST_WINDOW, _USUAL_WINDOW, _MOST_WINDOW = 200, 750, 950
_SHORT_LINE = 40
_SWEEP_WINDOW = 400
_LONGEST_LIST = 20  # lines
_QUOTES = re.compile(r"""["'`“”‘’]""")
_LAST_STOP = re.compile(r"[.。!！]\W{0,9}$")
_NONE = Barred()


class Window(NamedTuple):
    places: tuple[int, ...]  # of the source's lines, in the order that they are read
    closest: tuple[int, ...]  # those that hold the claim's words, the best first
    text: str


class Leads(NamedTuple):
    """Where a claim's words lead."""

    cover: list[int]  # the fewest lines that hold them, the best first
    rivals: list[int]  # the lines that hold a fair part of them, likewise
    best: int | None  # None if no line may be read
    share: float  # of the claim that the best line holds
    barred: Barred


class Source:
    def __init__(self, chunks: Iterable[Chunk]) -> None:
        self.lines: list[Line] = []
        self.quotes: list[Quote] = []
        self.titles: list[str] = []  # of each chunk
        self.chunks: list[int] = []  # of each line
        self._places: list[range] = []  # of each chunk's lines
        for kind, index, text in sorted(chunks, key=lambda chunk: chunk[2]):  # so that ties ignore the order
            start = len(self.lines)
            for line in chunk_lines(text):
                # A user who asks tells nothing.
                if kind in ("chunk", "tool") or not line.text.endswith(("?", "？")):
                    is_own = kind in ("said", "question") and speaks_of_self(line.text)
                    self.lines.append(replace(line, text=said_back(line.text)) if is_own else line)
                    self.quotes.append(Quote(line.whole, "turn" if kind in ("tool", "said") else kind, index))
                    self.chunks.append(len(self.titles))
            self._places.append(range(start, len(self.lines)))
            self.titles.append(chunk_title(text))
        wholes = [line.whole for line in self.lines]
        self.words = [find_words(spelt_out(whole)) for whole in wholes]
        self.index = WordIndex(self.words, [line.flag for line in self.lines])
        self._sizes = [len(line.text.encode(errors="replace")) + 8 * len(line.owner) for line in self.lines]
        self._by_size = sorted(range(len(self.lines)), key=self._sizes.__getitem__)
        self._by_spelling = {_spelling(whole): place for place, whole in enumerate(wholes)}
        firsts: dict[Line, int] = {}
        self._first_equal = [firsts.setdefault(line, place) for place, line in enumerate(self.lines)]
        self._antecedents = list(map(self._lines_referred_to, range(len(self.lines))))
        self._texts: dict[tuple[int | None, int], str] = {}

    @cached_property
    def names(self) -> set[str]:
        return {word.form for words in self.words for word in words if word.kind == "name"}

    def line_that_is(self, sentence: str) -> int | None:
        """The line that differs from the sentence only in case, spacing, quotation marks and its stop."""
        return self._by_spelling.get(_spelling(sentence))

    def window(self, query: str, size: int = 0) -> Window:
        return self.window_for(self.leads(find_words(query)), size)

    def leads(self, words: Sequence[Word], barred: Barred = _NONE) -> Leads:
        distinct = {word.form: word for word in words if word.kind != "function"}
        held = list(map(self.index.shares, distinct.values()))
        if barred:
            held = [{place: own[place] for place in own.keys() - barred} for own in held]
        lines = len(self.lines) + 1
        weights = [math.log(lines / ((len(own) or 1) - 0.25)) for own in held]
        scale = _WHOLE / (sum(weights) or 1)
        wanted = [(weight * scale, own, 0.0) for weight, own in zip(weights, held, strict=True) if own]
        overlap = _gains(wanted)
        ranked = sorted(sorted(overlap), key=self._sizes.__getitem__)  # which breaks ties
        ranked.sort(key=overlap.__getitem__, reverse=True)
        if not ranked:
            return Leads([], [], next((at for at in self._by_size if at not in barred), None), 0, barred)
        most = overlap[ranked[0]]
        # What every line holds, such as a record's name, makes none a rival.
        least = max(most / 4, overlap[ranked[-1]] if len(ranked) == len(self.lines) > _COVERING_LINES else 0)
        rivals = [place for place in ranked if overlap[place] > least]
        return Leads(_cover(wanted, overlap, ranked), rivals, ranked[0], most / _WHOLE, barred)

    def window_for(self, leads: Leads, size: int = 0) -> Window:
        """The fewest lines that hold a claim's words, and as many around them as the rest of it needs.

        With a `size`, further lines fill it to that many bytes.
        """
        cover, rivals, best, share, barred = leads
        if best is None:
            return Window((), (), "")
        chunks = sorted({self.chunks[place] for place in cover + rivals} or {self.chunks[best]})
        most = size // _SHORT_LINE + 1
        rest = self._opening_lines(chunks, max(most, _COVERING_LINES))
        room = _LEAST_WINDOW + (_USUAL_WINDOW - _LEAST_WINDOW) * (1 - share)
        usual = rivals[:3] + self._around(cover[:2]) + rivals[3:6] + rest[:_COVERING_LINES]
        steps = [(cover, _MOST_WINDOW), (usual, room)]
        if size:
            openings = [self._places[self.chunks[at]].start for at in cover[:2]]
            steps.append((rivals[:6] + openings + self._around(cover) + rivals[6:most] + rest[:most], size))
        chosen = self._fill(steps, barred)
        return self._window(chosen or [best], [place for place in cover if place in chosen])

    def sweep(self, barred: Barred = _NONE) -> Iterator[Window]:
        """All lines in short windows, for a claim whose words do not lead to its evidence."""
        run: list[int] = []
        for place in (place for place in range(len(self.lines)) if place not in barred):
            size = sum(self._sizes[each] for each in (*run, place))
            if run and (size > _SWEEP_WINDOW or not self._beside(run[-1], place)):
                yield self._window(run, [])
                run = []
            run += [place] if run else [*self.antecedents(place), place]
        if run:
            yield self._window(run, [])

    def lead_in(self, place: int) -> int | None:
        """The nearest line before this one, in its chunk, that ends in a colon."""
        before = range(place - 1, max(-1, place - 1 - _LONGEST_LIST), -1)
        return next(
            (at for at in before if self._beside(place, at) and self.lines[at].text.endswith((":", "："))),
            None,
        )

    def antecedents(self, place: int) -> list[int]:
        """The lines before one that opens with a pronoun, back to one that does not; two at most."""
        return self._antecedents[place]

    def _lines_referred_to(self, place: int) -> list[int]:
        found = []
        for before in (place - 1, place - 2):
            if not (self._beside(place, before) and opens_with_pronoun(self.lines[before + 1].text)):
                break
            found.append(before)
        return found

    def _around(self, places: list[int]) -> list[int]:
        return [
            at for place in places for at in (place - 1, place + 1) if at in self._places[self.chunks[place]]
        ]

    def _opening_lines(self, chunks: list[int], count: int) -> list[int]:
        """The first of these chunks' lines, flags last."""
        prose, flags = self._by_kind
        lines = chain(*map(prose.__getitem__, chunks), *map(flags.__getitem__, chunks))
        return list(islice(lines, count))

    @cached_property
    def _by_kind(self) -> list[list[list[int]]]:
        return [
            [[at for at in own if (self.lines[at].flag is None) == is_prose] for own in self._places]
            for is_prose in (True, False)
        ]

    def _fill(self, steps: Iterable[tuple[list[int], float]], barred: Barred) -> list[int]:
        """Add each wanted line that fits, with those that its pronoun refers to. The first always fits."""
        sizes, first_equal = self._sizes, self._first_equal
        chosen, seen, used = list[int](), set[int](), 0
        for wanted, room in steps:
            for place in wanted:
                if (chosen and used + sizes[place] > room) or first_equal[place] in seen or place in barred:
                    continue
                added, size = [place], sizes[place]
                for each in self._antecedents[place]:
                    if each not in chosen:
                        added.append(each)
                        size += sizes[each]
                if used + size <= room or not chosen:
                    seen.update(map(first_equal.__getitem__, added))
                    chosen += added
                    used += size
        return chosen

    def _window(self, chosen: list[int], closest: list[int]) -> Window:
        """Chunks in the order that they were chosen, each one's lines as it has them."""
        places = sorted(chosen)
        if self.chunks[places[0]] != self.chunks[places[-1]]:
            order = [self.chunks[place] for place in chosen]
            places.sort(key=lambda place: order.index(self.chunks[place]))
        texts, before = [], None
        for place in places:
            key = before if self.lines[place].owner else None, place
            texts.append(self._texts.get(key) or self._texts.setdefault(key, self._text(*key)))
            before = place
        return Window(tuple(places), tuple(closest), " ".join(texts))

    def _text(self, after: int | None, place: int) -> str:
        """The names that the line before has given are not repeated."""
        line, before = self.lines[place], Line("") if after is None else self.lines[after]
        new = [name for name in line.owner if name not in before.owner and name not in before.text]
        text = spelt_out("; ".join((*new, line.text)))
        return text + "." * (text[-1].isalnum() or text[-1] == ")")

    def _beside(self, place: int, other: int) -> bool:
        return 0 <= other < len(self.lines) and self.chunks[other] == self.chunks[place]


Wanted = list[tuple[float, dict[int, float], float]]  # a word's weight, its shares, and the share covered


def _gains(wanted: Wanted) -> dict[int, int]:
    """By line: how much of a claim it would add to what is covered."""
    gains: dict[int, float] = {}
    for weight, shares, covered in wanted:
        for place, share in shares.items():
            if share > covered:
                gains[place] = gains.get(place, 0.0) + weight * (share - covered)
    return {place: round(gain) for place, gain in gains.items()}


def _cover(wanted: Wanted, gains: dict[int, int], ranked: list[int]) -> list[int]:
    cover: list[int] = []
    while gains and len(cover) < _COVERING_LINES and (most := max(gains.values())) >= _LEAST_GAIN:
        for best in ranked:
            if gains.get(best) == most:
                break
        cover.append(best)
        wanted = [
            (weight, shares, max(covered, held))
            for weight, shares, covered in wanted
            if (held := shares.get(best, 0.0)) < 1
        ]
        gains = _gains(wanted)
    return cover


def _spelling(text: str) -> str:
    if stop := _LAST_STOP.search(text, max(0, len(text) - 11)):
        text = text[: stop.start()]
    return _QUOTES.sub("", "".join(text.split())).casefold()
