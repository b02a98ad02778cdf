"""A text's words, and the forms in which they are looked up in a source."""

import re
import unicodedata
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

from engine.text.matching import chunk_terms
from engine.text.remembered import Remembered

# Chinese characters, Japanese kana and Thai are written without spaces, so each character is a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
_MARKS = "\u0300-\u036f\u0900-\u0963\u0981-\u0dff"  # with the vowel signs that `\w` leaves out
_NUMBER = re.compile(r"\d+(?:,\d{3}(?!\d))*(?:\.\d+)?")
_WORD = re.compile(
    r"([A-Za-z]++(?![^\x00-\x7f])"  # the last kind too, but found sooner
    rf"|{_NUMBER.pattern}(?:st|nd|rd|th)?|[{_UNSPACED}]|(?:[^\W\d_{_UNSPACED}]|[{_MARKS}])+)"
)
_CHARACTER = re.compile(rf"(?!\d)[{_UNSPACED}]")
_SMALL_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905


@dataclass(slots=True, eq=False)
class Word:
    """One for each way to write a word, wherever it stands."""

    form: str  # lower case, without accents or an English ending; a number by its value
    kind: str  # "number", "name", "content" or "function"
    spelling: str  # lower case, without accents; empty for a number or a single character


class PlacedWords(NamedTuple):
    words: list[Word]
    bounds: list[int]  # the start and the end of each in turn

    @property
    def spans(self) -> list[tuple[int, int]]:
        return list(zip(self.bounds[::2], self.bounds[1::2], strict=True))


def find_words(text: str) -> list[Word]:
    if not text.isascii() and _CHARACTER.search(text):
        return wording(text).words
    return _looked_up(_WORD.findall(text))


def wording(text: str) -> PlacedWords:
    parts = _WORD.split(text)  # the words, and what is between them
    written, bounds = parts[1::2], list(accumulate(map(len, parts[:-1])))
    words = _looked_up(written)
    if not text.isascii() and _CHARACTER.search(text):
        for place, (own, end) in enumerate(zip(written, bounds[1::2], strict=True)):
            if _CHARACTER.match(own):
                after = text[end : end + 1]
                words[place] = _PAIRS[own + after * after.isalpha()]
    return PlacedWords(words, bounds)


def _looked_up(written: list[str]) -> list[Word]:
    words = list(map(_WORDS.__getitem__, written))
    if words and words[0].kind == "name":
        words[0] = _OPENINGS[written[0]]
    return words


def _word(written: str) -> Word:
    if number := _NUMBER.match(written):
        written = number[0]
    spelling = written.casefold()
    if not spelling.isascii():
        spelling = "".join(c for c in unicodedata.normalize("NFKD", spelling) if not unicodedata.combining(c))
    if written[0].isdigit():
        whole, _, fraction = spelling.replace(",", "").partition(".")
        return Word(f"{whole.lstrip('0') or 0}.{fraction}".rstrip("0").rstrip("."), "number", "")
    if spelling in _SMALL_NUMBERS[2:]:
        return Word(str(_SMALL_NUMBERS.index(spelling)), "number", "")
    stems = set(chunk_terms(written))
    kind = "function" if not stems else "name" if written[0].isupper() else "content"
    return Word((*stems, spelling)[0] if len(stems) < 2 else spelling, kind, spelling)


_WORDS = Remembered(_word)
# At the start, a capital marks no name.
_OPENINGS = Remembered(lambda written: replace(_WORDS[written], kind="content"))
# A pair of characters carries about as much meaning as a word does.
_PAIRS = Remembered(lambda characters: Word(characters, "content", ""))
