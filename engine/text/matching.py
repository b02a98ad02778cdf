"""Which lines speak of a claim, judged by the rare words that they share."""

import math
import re
import unicodedata
from array import array
from collections.abc import Iterable
from itertools import chain, pairwise

import numpy as np

from engine.text.remembered import Remembered

Weighed = list[tuple[float, list[int]]]  # for each term, its weight and the lines that hold it

# Chinese characters and Japanese kana, which are written without spaces.
_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
_NUMBER = r"\d+(?:,\d{3}(?!\d))*(?:\.\d+)?"
_WORD = re.compile(rf"{_NUMBER}|[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+")
_RUN = re.compile(rf"(?P<number>{_NUMBER})(?:st|nd|rd|th)?|(?P<unspaced>[{_UNSPACED}]+)|[^\W\d_{_UNSPACED}]+")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s)$")
_FUNCTION_WORDS = frozenset(
    """a about after all also although am among an and any are as at be because been before being between
    both but by can could did do does during each for from had has have he her here hers him his how however
    i if in including into is it its me more most my of on or other our over s several she should since so
    some such t than that the their them then there these they this those through to until very was we were
    what when where which while who whom whose why will with would you your""".split()  # noqa: SIM905
)
_FUNCTION_CHARACTERS = re.compile("[的了是在于和与及他她它们也并而这那其]")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_AROUND_WORDS = "\"'(),.:;"
_CODE_BYTES = 8


def words(text: str) -> list[str]:
    """Lower-cased words and numbers. Each Chinese character is a word."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def terms(text: str) -> frozenset[str]:
    """What a text is matched by: stems of its content words, numbers, and pairs of Chinese characters."""
    return frozenset(chain.from_iterable(map(_TERMS.__getitem__, text.split())))


def names_and_numbers(text: str) -> frozenset[str]:
    """The terms that are numbers, or are written with a capital anywhere but at the start."""
    runs = _runs(text)
    runs = runs if runs and runs[0][0].isdecimal() else runs[1:]
    return frozenset([term for run in runs if _is_name(run) for term in _terms(run)])


def _runs(chunk: str) -> list[str]:
    """Its words, its numbers without their endings, and its stretches of unspaced characters."""
    if chunk.isascii() and (word := chunk.strip(_AROUND_WORDS)).isalpha():
        return [word]
    return [run["number"] or run[0] for run in _RUN.finditer(unicodedata.normalize("NFKC", chunk))]


def _terms(run: str) -> list[str]:
    """Empty for a function word."""
    if not run.isascii() and _IS_UNSPACED.match(run):
        parts = filter(None, _FUNCTION_CHARACTERS.split(run))
        return [
            term for part in parts for term in [first + second for first, second in pairwise(part)] or part
        ]
    if run[0].isdigit():
        return [run.replace(",", "")]
    if not (word := run.casefold()).isascii():
        word = "".join(c for c in unicodedata.normalize("NFKD", word) if not unicodedata.combining(c))
    if not word or word in _FUNCTION_WORDS:
        return []
    ending = _ENDING.search(word, len(word) - 3)
    return [word[: ending.start()] if ending else word]


def chunk_terms(chunk: str) -> list[str]:
    return [term for run in _runs(chunk) for term in _terms(run)]


def _is_name(run: str) -> bool:
    return run[0].isupper() or run[0].isdecimal()


def _codes(chunk: str, *, opens: bool = False) -> bytes:
    """Each term as its hash, whose last bit says whether it stands here as a name or a number."""
    codes = array("q")
    for run in _runs(chunk):
        is_name, opens = run[0].isdecimal() if opens else _is_name(run), False
        for term in _terms(run):
            codes.append(hash(term) & -2 | is_name)
    return codes.tobytes()


def _line_codes(line: str) -> bytes:
    chunks = iter(line.split())
    for chunk in chunks:
        if (opening := _OPENING_CODES[chunk]) is not None:
            return opening + b"".join(map(_CODES.__getitem__, chunks))
    return b""


# By chunk: a stretch of text without white space.
_TERMS = Remembered(lambda chunk: tuple(chunk_terms(chunk)))
_CODES = Remembered(_codes)
_OPENING_CODES = Remembered(lambda chunk: _codes(chunk, opens=True) if _runs(chunk) else None)


class Lines:
    """Lines of evidence to search. A term weighs more the fewer lines hold it.

    `numbers`, `places` and `is_name` tell of each mention of a term: which it is, its line, and its kind.
    """

    def __init__(self, lines: Iterable[str]) -> None:
        self.texts = tuple(lines)
        coded = list(map(_line_codes, self.texts))
        codes = np.frombuffer(b"".join(coded), np.int64)
        hashes, self.numbers = np.unique(codes & -2, return_inverse=True)
        self.places = np.arange(len(coded)).repeat([len(own) // _CODE_BYTES for own in coded])
        self.is_name = codes & 1 == 1
        self.count = len(hashes)  # of distinct terms
        self._numbers = dict(zip(hashes.tolist(), range(self.count), strict=True))
        numbers, places = distinct_pairs(self.numbers, self.places)
        self._starts: list[int] = numbers.searchsorted(np.arange(self.count + 2)).tolist()
        self._holding: list[int] = places.tolist()
        self._by_length = np.argsort(list(map(len, self.texts)), kind="stable")

    def number(self, term: str) -> int:
        """`count`, if no line holds it."""
        return self._numbers.get(hash(term) & -2, self.count)

    def holding(self, term: str) -> list[int]:
        number = self.number(term)
        return self._holding[self._starts[number] : self._starts[number + 1]]

    def overlap(self, wanted: frozenset[str]) -> list[float]:
        """For each line, the share of the wanted terms' weight that it holds, from 0 to 1."""
        return self.shares(self.weighed(wanted)).tolist()

    def weighed(self, wanted: frozenset[str]) -> Weighed:
        held = map(self.holding, sorted(wanted))  # a fixed order, so that ties fall alike in every process
        return [(math.log((len(self.texts) + 1) / (len(places) + 0.5)), places) for places in held]

    def shares(self, weighed: Weighed) -> np.ndarray:
        held, total = array("d", bytes(8 * len(self.texts))), 0.0
        for weight, places in weighed:
            total += weight
            for place in places:
                held[place] += weight
        return np.frombuffer(held) / (total or 1)

    def cover(self, weighed: Weighed, count: int) -> tuple[list[int], int]:
        """Up to `count` lines, and how many of the terms they hold. Each adds most to those before it."""
        left, chosen = weighed, list[int]()
        while len(chosen) < count and any(places for _, places in left):
            # Of equals, the cheapest to read.
            chosen.append(line := int(self._by_length[self.shares(left)[self._by_length].argmax()]))
            left = [(weight, places) for weight, places in left if line not in places]
        return chosen, len(weighed) - len(left)


def distinct_pairs(firsts: np.ndarray, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In order. They are places, which fit 32 bits."""
    pairs = np.sort(firsts << 32 | seconds)
    pairs = np.concatenate((pairs[:1], pairs[1:][pairs[1:] != pairs[:-1]]))
    return pairs >> 32, pairs & 2**32 - 1
