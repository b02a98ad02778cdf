"""A claim's signs, and the probability that they give it of being false."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from engine.detectors.consensus.samples import Match
from engine.text.matching import terms

Weights = Mapping[str, Mapping[str, float]]  # by cause, then by sign

# A false claim has one of two causes, and their odds add up. After a change to a sign, copy the weights that
# `python -m benchmarks.accuracy.consensus` prints, and raise the detector's version.
WEIGHTS: Weights = {
    # The model knows the subject, and tells it otherwise.
    "slip": {
        "bias": -7.68,
        "closest": 2.86,
        "outvoted": 2.86,
        "stated": -1.06,
        "silence": 0.86,
        "agreement": 8.28,
    },
    # It does not, and makes something up each time.
    "guess": {
        "bias": -4.1,
        "leaning": 0.74,
        "closest": 0.37,
        "unrepeated": 0.7,
        "unmatched": 4.92,
        "reworded": -1.0,
        "discord": 2.16,
        "depth": -1.99,
        "asked": 0.95,
    },
}

_SURE = 6.0  # log odds, beyond which the NLI model's confidence adds nothing
_MANY_SAMPLES = 20


class Stance(NamedTuple):
    """The NLI model's probabilities for one excerpt."""

    entailment: float
    neutral: float
    contradiction: float

    @property
    def denial(self) -> float:
        """A model of two classes cannot tell a contradiction from silence."""
        return self.contradiction if self.neutral else 0.0

    @property
    def leaning(self) -> float:
        """From -1, for the claim, to 1, against it. It still leans one way where nearly all is neutral."""
        odds = math.log((self.contradiction + 1e-4) / (self.entailment + 1e-4))
        return max(-1.0, min(1.0, odds / _SURE))


def signs_of(
    match: Match, closest: Stance, voices: Sequence[Stance], said: frozenset[str]
) -> dict[str, float]:
    """`said` are the terms of the whole answer and its question."""
    # Three samples that leave a detail out say little, and twenty say much.
    depth = min(1.0, math.log(2 * match.samples + 1, 2 * _MANY_SAMPLES + 1))
    return {
        "closest": closest.leaning,
        "leaning": sum(voice.leaning for voice in voices) / len(voices),
        "stated": max(stance.entailment for stance in (closest, *voices)),
        "outvoted": _outvoted(match, voices, said),
        "asked": match.asked,
        "unrepeated": match.unrepeated,
        "silence": match.unrepeated * depth,
        "unmatched": match.unmatched * depth**2,
        "reworded": match.reworded * depth**2,
        "depth": depth**2,
        "agreement": match.agreement,
        "discord": -math.log(match.agreement),
    }


def doubt(signs: Mapping[str, float], weights: Weights = WEIGHTS) -> float:
    """The probability that a claim is false."""
    odds = sum(
        math.exp(sum(weight * signs.get(name, 1.0) for name, weight in cause.items()))
        for cause in weights.values()
    )
    return max(odds / (1 + odds), _by_vote(signs["outvoted"], signs["depth"]))


def _by_vote(against: float, depth: float) -> float:
    """An even split is an even chance. A majority counts in full only with many samples."""
    return 0.5 + (against - 0.5) * math.sqrt(depth) if against > 0.5 else (2 * against) ** 4 / 2


def _outvoted(match: Match, voices: Sequence[Stance], said: frozenset[str]) -> float:
    """The share of voices that deny the claim and offer one same word in its place; less if few speak."""
    votes = defaultdict(list)
    for excerpt, voice in zip(match.voices, voices, strict=True):
        if voice.entailment <= 0.5:
            for term in terms(excerpt.text) - said:
                votes[term].append(voice.denial)
    most = max((sum(own) for own in votes.values() if len(own) >= min(2, match.samples)), default=0.0)
    return most / len(voices) * math.sqrt(match.speakers / match.samples)
