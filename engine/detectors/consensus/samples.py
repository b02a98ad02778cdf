"""What a row's samples say of a claim, as far as their words show, and which lines are worth reading."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, repeat
from statistics import fmean

import numpy as np

from engine.records import Quote
from engine.text.claims import with_question
from engine.text.matching import Lines, Weighed, distinct_pairs, names_and_numbers, terms, words
from engine.text.sentences import split_lines

_USUAL_AGREEMENT = 0.4
_JOINED_LINES = 3
_JOINED_SHARE = 2 / 3  # of a claim's terms; lines that hold less could not state it, so are not joined


@dataclass(frozen=True, slots=True)
class Excerpt:
    """One premise for the NLI model."""

    text: str
    quotes: tuple[Quote, ...]


@dataclass(frozen=True, slots=True)
class Match:
    claim: str  # with its question, if it needs it
    samples: int
    speakers: int  # of those, how many speak of the same thing
    agreement: float  # among the samples, on anything: see `Samples`
    asked: float  # the share of the question's terms that it holds; every sample has to speak of that
    unmatched: float  # 0 if every sample has a line with all the claim's terms, 1 if none has any
    unrepeated: float  # of its rarest name or number: 0 if every sample has it, 1 if none has
    reworded: float  # the root of that figure's sum over its other terms: only another choice of words
    best: Excerpt  # the likeliest to state the claim, perhaps joined from several samples
    voices: tuple[Excerpt, ...]  # of single samples, spread over those that speak of it


class Samples:
    def __init__(self, samples: Mapping[int, str], question: str | None) -> None:
        self._question = question
        self._asked = terms(question or "")
        self._quoted: list[tuple[str, int]] = []  # each line as it stands, and its sample
        self._places: list[range] = []  # of each sample's lines
        texts: list[str] = []
        for index, sample in samples.items():
            lines = _lines(sample)
            self._places.append(range(len(texts), len(texts) + len(lines)))
            self._quoted += ((line, index) for line in lines)
            texts += lines if len(lines) > 1 else [with_question(question, lines[0])]
        self._lines = Lines(texts)
        self._lengths = np.array(list(map(len, texts)))
        self._starts = np.array([own.start for own in self._places])
        self._owners = np.arange(len(samples)).repeat(list(map(len, self._places)))  # of each line
        owners = self._owners[self._lines.places]
        size = self._lines.count + 1  # the last stands for any term that no sample has
        holders = np.bincount(distinct_pairs(self._lines.numbers, owners)[0], minlength=size)
        self._holders: list[int] = holders.tolist()  # by a term's number: how many samples hold it
        self._is_name = np.bincount(self._lines.numbers, self._lines.is_name, size) > 0
        self.agreement = self._agreement(owners, holders)

    def match(self, bare_claim: str, voices: int, *, opens_answer: bool = True) -> Match:
        question = None if self._question and self._stands_alone(bare_claim, opens_answer) else self._question
        claim = with_question(question, bare_claim)
        is_reply = claim != bare_claim
        wanted = terms(claim)
        names = names_and_numbers(claim) - self._asked
        shares = self._lines.shares(weighed := self._lines.weighed(wanted))
        overlap, ranked = shares.tolist(), self._ranked(shares)
        opening = terms(" ".join(words(claim)[:1]))  # mostly the subject, whose capital marks no name
        speakers = ranked if is_reply else self._speakers(ranked, wanted - opening - names)
        count = min(voices + 1, len(speakers))  # the farthest would tell least, and is left out
        heard = [speakers[len(speakers) * (2 * step + 1) // (2 * count)] for step in range(count)][:voices]
        return Match(
            claim,
            samples=len(ranked),
            speakers=len(speakers),
            agreement=self.agreement,
            asked=len(wanted & self._asked) / max(1, len(self._asked)),
            # A mean of fourth powers listens to the closest samples, however many stay silent.
            unmatched=1 - (sum(overlap[place] ** 4 for place in ranked) / len(ranked)) ** 0.25,
            unrepeated=max(map(self._rarity, names), default=0.0),
            reworded=math.sqrt(math.fsum(map(self._rarity, wanted - names - self._asked))),
            best=self._excerpt(self._join(weighed) or ranked[:1], is_reply),
            voices=tuple(self._excerpt([place], is_reply) for place in heard),
        )

    def _agreement(self, owners: np.ndarray, holders: np.ndarray) -> float:
        """The chance that a name or number of one sample recurs in another; any term, if it has none.

        Few samples show little of it, so one more is imagined, of the usual kind.
        """
        numbers, samples = self._lines.numbers, len(self._places)
        is_asked = np.zeros(len(holders), bool)
        is_asked[list(map(self._lines.number, self._asked))] = True
        is_new = ~is_asked[numbers]
        names = is_new & self._lines.is_name
        details = names | is_new & (np.bincount(owners[names], minlength=samples) == 0)[owners]
        owners, numbers = distinct_pairs(owners[details], numbers[details])
        totals, counts = np.bincount(owners, holders[numbers]).tolist(), np.bincount(owners).tolist()
        others = [total / count - 1 for total, count in zip(totals, counts, strict=True) if count]
        return (fmean(others) + _USUAL_AGREEMENT) / samples if others else _USUAL_AGREEMENT

    def _rarity(self, term: str) -> float:
        return 1 - math.log(2 * self._holders[self._lines.number(term)] + 1, 2 * len(self._places) + 1)

    def _stands_alone(self, claim: str, opens_answer: bool) -> bool:
        """Whether a claim is a sentence, however short, and no bare reply to the question."""
        if not claim.endswith((".", "!", "。", "！")):
            return False
        may_have_verb = any(word.islower() and terms(word) for word in claim.split()[1:])
        in_prose = 2 * sum(len(own) > 1 for own in self._places) > len(self._places)
        return not opens_answer or (may_have_verb and in_prose)

    def _ranked(self, shares: np.ndarray) -> list[int]:
        """Each sample's closest line. The closest of those comes first; of equals, the shortest."""
        closest = np.lexsort((-shares, self._owners))[self._starts]
        return closest[np.lexsort((self._lengths[closest], -shares[closest]))].tolist()

    def _join(self, weighed: Weighed) -> list[int]:
        """Lines from any samples that hold most of the claim between them, if there are such."""
        if sum(bool(places) for _, places in weighed) < _JOINED_SHARE * len(weighed):
            return []
        places, found = self._lines.cover(weighed, _JOINED_LINES)
        return places if found >= _JOINED_SHARE * len(weighed) else []

    def _speakers(self, ranked: Sequence[int], topic: frozenset[str]) -> list[int]:
        """Sharing a name is not enough: "Ada was born in Ely" is silent on "Ada studied in Rome"."""
        held = (self._lines.holding(term) for term in topic if not self._is_name[self._lines.number(term)])
        shared = list(map(Counter(chain.from_iterable(held)).get, ranked, repeat(0)))
        most = max(shared)
        return [place for place, count in zip(ranked, shared, strict=True) if 2 * count >= most]

    def _excerpt(self, places: Sequence[int], is_reply: bool) -> Excerpt:
        quotes = tuple(Quote(line, "sample", index) for line, index in map(self._quoted.__getitem__, places))
        if is_reply and self._question:
            texts = [self._question.strip(), *(quote.text for quote in quotes)]
        else:
            texts = [self._lines.texts[place] for place in places]
        return Excerpt(" ".join(texts), quotes)


@lru_cache(maxsize=1024)
def _lines(sample: str) -> tuple[str, ...]:
    return tuple(split_lines(sample) or [sample])
