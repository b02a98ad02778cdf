"""Which of a source's lines hold a word."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np

from engine.detectors.grounding.lines import FLAGS
from engine.detectors.grounding.words import Word
from engine.text.remembered import Remembered

KINDS = ("number", "name", "content", "function")

_PIECE = 4  # characters
_LEAST_MATCH = 0.6  # the share of a word's pieces that a line must hold
_PROSE = len(FLAGS)  # a line that is no flag
_IN_NO_FLAG = (0.0,) * len(FLAGS)
_LINE_KINDS = {None: _PROSE} | {flag: at for at, flag in enumerate(FLAGS.values())}


# A word's share by line: 1 where it holds the word, and less where it holds a form of it. Then its traits:
# its place in KINDS, and its highest share in the lines of each of FLAGS and in the others.
Held = tuple[dict[int, float], bytes]


class WordIndex(dict[Word, Held]):
    """It holds every word, and looks each up once."""

    def __init__(self, words: Sequence[Sequence[Word]], flags: Sequence[str | None]) -> None:
        self.phrases: set[tuple[str, ...]] = set()  # each run of two and of three words
        self._kinds = [_LINE_KINDS[flag] for flag in flags] if any(flags) else None
        by_form: dict[str, dict[int, float]] = defaultdict(dict)
        for place, own in enumerate(words):
            forms = [word.form for word in own]
            self.phrases.update(pairwise(forms), zip(forms, forms[1:], forms[2:], strict=False))
            for form in forms:
                by_form[form][place] = 1.0
        self._by_form = by_form
        self._letters = ["".join([word.spelling for word in own]) for own in words]
        self._all_letters = " ".join(self._letters)
        self._ends = list(accumulate(len(letters) + 1 for letters in self._letters))

    def shares(self, word: Word) -> dict[int, float]:
        return self[word][0]

    def __missing__(self, word: Word) -> Held:
        shares = self._by_form.get(word.form) or {}
        if word.kind != "function" and len(word.spelling) >= _PIECE:
            shares = self._with_other_forms(shares.copy(), word.spelling)
        if self._kinds and shares:
            highest = [0.0] * (_PROSE + 1)
            for place, share in shares.items():
                if share > highest[kind := self._kinds[place]]:
                    highest[kind] = share
            traits = _traits(word.kind, *highest)
        else:
            traits = _traits(word.kind, *_IN_NO_FLAG, max(shares.values()) if shares else 0.0)
        held = self[word] = shares, traits
        return held

    def _with_other_forms(self, shares: dict[int, float], spelling: str) -> dict[int, float]:
        pieces, sought, by_count = _PIECES[spelling]
        find, ends = self._all_letters.find, self._ends
        for piece in sought:
            at = find(piece)
            while at >= 0:
                place = bisect(ends, at)
                if place not in shares and (
                    share := by_count[sum(map(self._letters[place].__contains__, pieces))]
                ):
                    shares[place] = share
                at = find(piece, ends[place])
        return shares


def _pieces(spelling: str) -> tuple[tuple[str, ...], tuple[str, ...], tuple[float, ...]]:
    """Runs of letters, by which inflected forms and the parts of compounds find each other.

    Then so many of them that a line with none is no match, and a line's share by how many it holds.
    """
    pieces = tuple(dict.fromkeys([spelling[at : at + _PIECE] for at in range(len(spelling) - _PIECE + 1)]))
    shares = _shares(len(pieces))
    return pieces, pieces[: len(shares) - shares.count(0)], shares


_PIECES = Remembered(_pieces)


@lru_cache(64)
def _shares(pieces: int) -> tuple[float, ...]:
    held = np.arange(pieces + 1, dtype=np.float32) / max(1, pieces)
    return tuple(np.where(held >= _LEAST_MATCH, 0.9 * held, 0).tolist())


@lru_cache(4096)
def _traits(kind: str, *highest: float) -> bytes:
    return np.array((KINDS.index(kind), *highest), np.float32).tobytes()
