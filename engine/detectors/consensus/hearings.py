"""What the samples show of each claim, and how far they may be believed."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from engine.detectors.consensus.samples import Excerpt, Match, Samples
from engine.detectors.consensus.signs import Stance, doubt, signs_of
from engine.models.access import Models
from engine.records import Evidence, Row
from engine.text.claims import is_fragment
from engine.text.matching import terms

_VOICES = 24  # single samples' lines to read for one answer, shared among its claims
_FEWEST_VOICES, _MOST_VOICES = 3, 10  # for one claim; of two, a lone supporter would block every majority
_CONVICTING = 0.7  # the share of another model's samples that must outvote a claim, and agree


@dataclass(frozen=True, slots=True)
class Hearing:
    sentence: int
    match: Match
    stances: tuple[Stance, ...]  # of the best excerpt, and then of each voice
    signs: Mapping[str, float]
    score: float | None  # None: another model's samples cannot tell

    @property
    def rank(self) -> tuple[bool, float]:
        """What is unknown is worse than what passes, and better than what is flagged."""
        return (True, 0.0) if self.score is None else (self.score >= 0.5, self.score)

    @property
    def is_disputed(self) -> bool:
        return self.signs["outvoted"] >= 0.5

    @property
    def evidence(self) -> Evidence | None:
        if self.score is None:
            return None
        read = list(zip((self.match.best, *self.match.voices), self.stances, strict=True))
        if self.score < 0.5:
            ruling, deciding = "supported", [excerpt for excerpt, one in read if one.entailment > 0.5]
        else:
            deciding = [excerpt for excerpt, one in read if one.denial > 0.5]
            ruling = "contradicted" if deciding else "unsupported"
        quotes = (quote for excerpt in deciding[:3] or [self.match.best] for quote in excerpt.quotes)
        return Evidence(self.match.claim, ruling, tuple(dict.fromkeys(quotes)))

    def details(self) -> dict[str, object]:
        return {
            "sentence": self.sentence,
            "claim": self.match.claim,
            "score": self.score,
            "signs": {name: round(sign, 4) for name, sign in self.signs.items()},
            "nli": [[round(chance, 4) for chance in stance] for stance in self.stances],
        }


class Panel:
    """Of one row. What it has read stands when more samples come."""

    def __init__(self, row: Row, models: Models, claims: Sequence[Sequence[str]]) -> None:
        self._row = row
        self._models = models
        self._claims = [(place, claim) for place, own in enumerate(claims) for claim in own]
        self._read: dict[tuple[str, str], Stance] = {}

    async def find(self, texts: Mapping[int, str], *, own: bool) -> list[Hearing]:
        question = self._question(texts.values())
        said = terms(" ".join((question or "", *(sentence.claim for sentence in self._row.sentences))))
        voices = max(_FEWEST_VOICES, min(_VOICES // len(self._claims), _MOST_VOICES)) if own else _MOST_VOICES
        matches = self._matches(Samples(texts, question), voices)  # the samples are not kept while it waits
        await self._read_all(
            (one.text, match.claim) for match in matches for one in (match.best, *match.voices)
        )
        hearings = []
        for (place, _), match in zip(self._claims, matches, strict=True):
            stances = tuple(self._read[one.text, match.claim] for one in (match.best, *match.voices))
            signs = signs_of(match, stances[0], stances[1:], said)
            hearing = Hearing(place, match, stances, signs, doubt(signs))
            hearings.append(hearing if own else replace(hearing, score=await self._borrowed(hearing)))
        return hearings

    def _matches(self, samples: Samples, voices: int) -> list[Match]:
        claims = enumerate(claim for _, claim in self._claims)
        return [samples.match(claim, voices, opens_answer=not count) for count, claim in claims]

    async def _borrowed(self, hearing: Hearing) -> float | None:
        """Another model may simply not know. So its silence and its guesses show nothing."""
        signs, match = hearing.signs, hearing.match
        if signs["stated"] > 0.5 and (chance := doubt(signs)) < 0.5:
            return chance
        outvoting = signs["outvoted"] * math.sqrt(match.speakers / match.samples)  # now a share of all
        if outvoting < _CONVICTING or match.samples < 2:
            return None
        against = [
            one for one, read in zip(match.voices, hearing.stances[1:], strict=True) if read.denial > 0.5
        ]
        share = outvoting * await self._harmony(against)
        return share if share >= _CONVICTING else None

    async def _harmony(self, excerpts: Sequence[Excerpt]) -> float:
        """The share that do not contradict the next, going round."""
        texts = [excerpt.text for excerpt in excerpts]
        pairs = list(zip(texts, texts[1:] + texts[:1], strict=True))
        await self._read_all(pairs)
        return 1 - fmean(self._read[pair].denial for pair in pairs)

    async def _read_all(self, pairs: Iterable[tuple[str, str]]) -> None:
        if new := [pair for pair in pairs if pair not in self._read]:
            found = (await self._models.nli_pairs(new)).probabilities.tolist()
            self._read.update(zip(new, map(Stance._make, found), strict=True))

    def _question(self, samples: Iterable[str]) -> str | None:
        """None where each reply only picks from it, as in "Tea or coffee?": it would drown the rest."""
        question = self._row.question
        asked = terms(question or "")
        replies = (*(sentence.claim for sentence in self._row.sentences), *samples)
        picked = all(frozenset() < terms(reply) <= asked and is_fragment(reply) for reply in replies)
        return None if picked else question
