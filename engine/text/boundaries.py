"""Where the sentences of a line of prose end.

spaCy's sentencizer rules on each full stop from the word that it ends, so it is shown that word alone, and
only if in doubt. The rules here add what it cannot see: the word that follows, ordinals, and the stops
of other scripts.
"""

import re
import threading
from collections.abc import Iterator
from functools import cache, lru_cache
from string import ascii_letters
from typing import Any

from engine.text.language import detect_language

Span = tuple[int, int]

_LONGEST_WORD = 24  # spaCy's tokenizer is quadratic in a word's length, and no abbreviation is longer
_MOST_VOCABULARY = 100_000
_WIDE = "。！？｡।॥؟۔։።။។"
_NARROW = r"""(?P<narrow>[.!?…][.!?…]*+) (?P<closers>(?:["'”’)\]*_]|\ ''(?!\w))*+)
              (?:\ ?\[\^?\d[\d,\ –-]{0,20}\])*+"""
_STOP = re.compile(
    rf"""(?P<wide>[{_WIDE}][。！？!?]*+[”’」』）》】)*]*+(?:\[\d{{1,3}}\]|【\d{{1,3}}】)*+
               | (?<=[\u0e00-\u0eff]{{20}})\ (?=[\u0e00-\u0eff]{{20}}))  # Thai and Lao end one with a space
      | {_NARROW}""",
    re.VERBOSE,
)
# A pattern that opens with a set of characters is searched for several times as fast.
_NARROW_STOP = re.compile(_NARROW, re.VERBOSE)
_MAY_STOP_WIDE = re.compile(rf"[{_WIDE}\u0e00-\u0eff]")
_BEFORE_CAPITAL = re.compile(r"\. [A-Z]")
_PLAIN_WORD = re.compile(r"(?:[A-Za-z]+-)*[A-Za-z]*[a-z]{3}|[0-9]{4}")
# spaCy parts a stop from such an ending, unless the word is among its exceptions.
_PLAIN_ENDING = re.compile(
    r"""(?:[-–\w/,$&'’"“(]|(?<=\d)\.(?=\d))*(?:[a-z]|[A-Z]{2}|[0-9]|[A-Za-z0-9][)"”])"""
)
_NEXT = re.compile(r"""(?P<gap>\s*+)["'“‘(\[*_`¿¡]{0,4}(?P<word>\w{0,24})(?P<dot>\.?)""")
_HAN = re.compile(r"[\u3400-\u9fff]")
_OPENING_MARKS = "\"'“‘([*_`"

# Abbreviations, by what they lead to: a name or an example, a number, or anything at all.
_BEFORE_NAME = re.compile(
    r"mrs?|ms|dr|prof|rev|hon|fr|lt|col|capt|sgt|maj|cpl|cmdr|brig|gen|gov|sen|pres|mt|e\.g|i\.e|vs?|cf|viz"
    r"|z\.b|d\.h|bzw|bspw|vgl|ggf|evtl|inkl|exkl|zzgl|sog|ca|geb|hrsg|dipl|sra|srta|dra|mme|mlle"
    r"|f\.eks|bl\.a|t\.ex|dvs|např|tzv|tj|esim|tzw|bijv"
)
_BEFORE_NUMBER = re.compile(
    r"nos?|figs?|eqs?|vols?|pp?|ch|chap|sec|art|op|ref|tab|ver|ext|tel|est|ca|min|max|rs|para|pt|ep"
    r"|nr|abs|abb|bd|kap|kl|\w*str|núm|pág"
)
_ABBREVIATION = re.compile(
    r"approx|etc|al|jr|sr|ste|ft|lbs?|oz|tbsp|tsp|dept|univ|assn|ave|blvd|rd|eds?|feat|incl|esp|avg|govt"
    r"|sq|pvt|intl|resp|mio|mrd|tsd|usw|jh|chr|std|\w*str|kr|osv|atd|jne|\w|(?:[a-z]{1,2}\.)+[a-z]{1,2}"
)
# After an abbreviation only these show that a new sentence has begun; a capital alone may be a name.
_OPENER = re.compile(
    r"The|An?|I|He|She|It|They|We|You|His|Her|Its|Their|Our|This|That|These|Those|There|However|But|In|On|At"
    r"|After|Before|During|When|While|Although|As|If|Since|Today|Later|Then|Some|Both|Have|Do|Did|Would|What"
    r"|Der|Die|Das|Er|Sie|Es|Wir|Ich|Eine?|Im|Danach|Dann"
)
# These also start names, and so count only before a comma or a word in lower case.
_WEAK_OPENER = re.compile(r" +(?:So|Therefore|Thus|Because|For|With|All|Each|Every|Your)(?:,| [a-z])")

# German, Danish, Czech, Finnish and others write an ordinal with a full stop: "am 9. November", "Karel IV.".
_NUMERAL = re.compile(r"(?:\d{1,2}\.?[-–/.])?\d{1,3}|[IVX]{1,5}")
_GERMAN_ARTICLE = re.compile(
    r"(?<!\bI )\b(?:[ai]m|vom|zu[mr]|beim|ins|d(?:e[mnrs]|ie|as)|(?:[dms]?ein|ihr|unser|jed|dies)e[mnrs]?"
    r"|sein|ihr) \S+$",
    re.IGNORECASE,
)
_GERMAN_ONLY = r"Januar|Jänner|Februar|März|Mai|Ju[nl]i|Oktober|Dezember|Jahrhunderts?|Jh|Stockwerk|Klasse"
_ALSO_ENGLISH = r"April|August|September|November"
# A day and its month, as no English sentence ends and the next begins.
DATE = re.compile(rf"\d\d?\. (?:(?:{_GERMAN_ONLY})\b|(?:{_ALSO_ENGLISH}) \d{{4}}|\d\d?\. ?\d{{4}})")
_COUNTED = re.compile(rf"{_GERMAN_ONLY}|{_ALSO_ENGLISH}|Stock|Platz|Auflage|Etage|Liga")
_WITHIN_ABBREVIATION = re.compile(r"\b(?:z\. ?B|d\. ?h|\d\d?\. \d\d?(?=\. \d{4}))\.")
_AROUND = 120  # characters on each side of a stop that show its language

_spacy_lock = threading.Lock()


def sentence_spans(line: str, *, run_together: bool = False) -> Iterator[Span]:
    """The sentences of `line`, without outer white space. `run_together`: stops may lack their space."""
    start = 0
    pattern = _STOP if not line.isascii() and _MAY_STOP_WIDE.search(line) else _NARROW_STOP
    for stop in pattern.finditer(line):
        if (end := stop.end()) < len(line) and _ends_sentence(line, start, stop, run_together):
            yield trim(line, start, end)
            start = end
    start, end = trim(line, start, len(line))
    if start < end:
        yield start, end


def trim(text: str, start: int, end: int) -> Span:
    """The span without its outer white space."""
    rest = text[start:end].lstrip()
    start = end - len(rest)
    return start, start + len(rest.rstrip())


def _ends_sentence(line: str, start: int, stop: re.Match[str], run_together: bool) -> bool:
    at = stop.start()
    before = line[max(start, at - _LONGEST_WORD) : at]
    if _BEFORE_CAPITAL.match(line, at) and _always_ends(before.rpartition(" ")[2]):
        return True
    if stop.lastgroup == "wide":
        in_title = stop["wide"].endswith(("》", "）")) and stop["wide"][0] != "。"
        return not in_title and line[stop.end()] not in "，、；,"
    following = _NEXT.match(line, stop.end())
    assert following  # every part of the pattern is optional
    marks, after = stop["narrow"], following["word"]
    if _HAN.match(after) and _HAN.match(before[-1:]):
        return len(marks) == 1
    opener = bool((_OPENER.fullmatch(after) and not following["dot"]) or _WEAK_OPENER.match(line, stop.end()))
    if not following["gap"]:
        capitalised = after[:1].isupper() and after[1:2].islower()
        if marks != "." or not (opener or (run_together and capitalised)):
            return False
    if not (words := before.split()):
        return False
    word = words[-1].lstrip(_OPENING_MARKS)
    spaced = before[-1].isspace()  # tokenised text: "it rained . then"
    if marks[-1] in "!?":
        return spaced or not (after[:1].islower() or line.startswith(("(", ",", "-"), following.end("gap")))
    if marks != ".":  # an ellipsis
        return opener
    if stop["closers"] and after[:1].islower():
        return spaced
    if word.isdigit() and len(word) < 3 and (len(words) == 1 or words[-2].endswith(":")):
        return False  # the number of an item, in a list written on one line
    has_capital = line[start : start + 3].lstrip()[:1].isupper()
    if has_capital and after.islower() and not spaced:
        # An ordinal or an unlisted abbreviation, in a text that starts its sentences with capitals.
        if _NUMERAL.fullmatch(word) or (len(word) <= 4 and not run_together):
            return False
        if len(word) <= 6 and _is_foreign(line, at):
            return False
    if not spaced and _runs_on(line, at, before, word, after):
        return False
    return (spaced and not _BEFORE_NAME.fullmatch(word.lower())) or _full_stop_ends(word, after, opener)


def _runs_on(line: str, at: int, before: str, word: str, after: str) -> bool:
    """Whether the stop at `at` is an ordinal's, a date's, or the last of "z. B."."""
    if any(m.end() == at + 1 for m in _WITHIN_ABBREVIATION.finditer(line, max(0, at - 6), at + 6)):
        return True
    if not _NUMERAL.fullmatch(word) or _OPENER.fullmatch(after):
        return False
    if DATE.match(line, at - len(word)) or _GERMAN_ARTICLE.search(before):
        return True
    return bool(_COUNTED.fullmatch(after) or after.islower()) and _is_foreign(line, at)


def _is_foreign(line: str, at: int) -> bool:
    return detect_language(line[max(0, at - _AROUND) : at + _AROUND]) != "en"


def _full_stop_ends(word: str, after: str, opener: bool) -> bool:
    lower = word.lower()
    if _BEFORE_NAME.fullmatch(lower) and not (word.isupper() or lower == word == "ms"):
        return False
    if _BEFORE_NUMBER.fullmatch(lower) and after[:1].isdigit():
        return False
    return opener or word.isdigit() or (not _ABBREVIATION.fullmatch(lower) and _spacy_ends(word))


@lru_cache(maxsize=1 << 16)
def _always_ends(word: str) -> bool:
    """Whether its stop ends a sentence before any capital, as most do: then no other rule is asked."""
    return bool(_PLAIN_WORD.fullmatch(word)) and _full_stop_ends(word, "", opener=False)


def _spacy_ends(word: str) -> bool:
    ending = word[len(word.rstrip(ascii_letters)) :]
    is_plain = _PLAIN_ENDING.fullmatch(word) and _spacy_exceptions().isdisjoint((word, ending))
    return bool(is_plain) or _ask_spacy(word)


@lru_cache(maxsize=1 << 16)
def _ask_spacy(word: str) -> bool:
    with _spacy_lock:
        if len(_english().vocab) > _MOST_VOCABULARY:  # spaCy forgets no word that it has seen
            _english.cache_clear()
        return bool(_english()(f"{word.encode(errors='replace').decode()}. Next")[-1].is_sent_start)


@cache
def _spacy_exceptions() -> frozenset[str]:
    with _spacy_lock:
        return frozenset(word.removesuffix(".") for word in _english().tokenizer.rules) - {""}


@cache
def _english() -> Any:
    import spacy

    english = spacy.blank("en")
    english.add_pipe("sentencizer")
    return english
