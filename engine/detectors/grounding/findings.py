"""What is found of one claim: by the learned checker, or by any other NLI model's class probabilities."""

import asyncio
import math
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from engine.chances import any_of
from engine.detectors.grounding.checker import (
    DECAY,
    Fit,
    Judgement,
    Odds,
    anchored,
    as_score,
    blended,
    learned,
    weights_for,
)
from engine.detectors.grounding.claims import Claim
from engine.detectors.grounding.looks import Grounds, Look, leads_of, look_again, look_at, windows_to_sweep
from engine.detectors.grounding.nulls import null_doubts
from engine.detectors.grounding.source import WIDE_WINDOW, Source, Window
from engine.models.access import Models, Use
from engine.models.queues import NotedPair
from engine.records import Evidence

IN_DOUBT = (0.13, 0.95)  # between these, a claim is read again: by the larger model, among more lines

_BYTES_PER_WORD = 6
_AT_FAULT = 0.5  # of the likeliest word's probability


class Finding(NamedTuple):
    claim: Claim
    doubt: float  # the probability that it is contradicted or unsupported
    evidence: Evidence
    faults: Collection[int] = ()  # the places of its words at fault, if it is flagged
    kind: str = "claim"  # or, by the checker, "refusal" or "courtesy"


class Learned:
    """One of the row's models, with the weights that were learned on it."""

    def __init__(self, models: Models, use: str, weights: Path) -> None:
        self.fit, head = learned(weights)
        self._figures = partial(models.nli_states, use, head)

    async def read(self, pairs: Sequence[NotedPair]) -> list[Judgement]:
        return list(map(Judgement.of, await self._figures(pairs)))


class Readers:
    """The row's models. With no weights for the first, neither counts as learned."""

    def __init__(self, models: Models) -> None:
        self.models = models
        first = weights_for(models.model_name(Use.CHECKER))
        second = first and weights_for(models.model_name(Use.LARGE_CHECKER), first)
        self.first = Learned(models, Use.CHECKER, first) if first else None
        self.second = Learned(models, Use.LARGE_CHECKER, second) if second else None
        last = self.second or self.first
        self.threshold = last.fit.threshold if last else 0.5

    async def find(self, claims: Sequence[Claim], grounds: Grounds) -> list[Finding]:
        if self.first:
            return await _by_checker(claims, grounds, self, self.first)
        return await asyncio.gather(*(_by_classes(claim, grounds, self.models) for claim in claims))

    def score(self, doubts: Sequence[float]) -> float:
        """Of one sentence, or of an answer from its sentences."""
        return as_score(any_of(doubts, DECAY), self.threshold) if self.first else max(doubts)


async def _by_checker(
    claims: Sequence[Claim], grounds: Grounds, readers: Readers, first: Learned
) -> list[Finding]:
    looks = await look_at(claims, grounds, first.read)
    readings = [(look, look.found.odds, first.fit) for look in looks]
    if (second := readers.second) and grounds.source.lines:
        doubts = [at for at, look in enumerate(looks) if is_in_doubt(look.found.odds)]
        again = await look_again([looks[at] for at in doubts], grounds, second.read)
        for at, look in zip(doubts, again, strict=True):
            odds = blended(looks[at].found.odds, look.found.odds, look.found.support, second.fit.blend)
            readings[at] = look, odds, second.fit
    nulls = await null_doubts(looks, grounds.source, readers.models)
    return [
        _finding(*reading, null, grounds, readers.threshold)
        for reading, null in zip(readings, nulls, strict=True)
    ]


def _finding(
    look: Look, odds: Odds, fit: Fit, null_doubt: float, grounds: Grounds, threshold: float
) -> Finding:
    claim, odds = look.claim, anchored(odds, look.found.support, fit.anchor)
    doubt = max(_chance(odds.wrong), null_doubt) if grounds.source.lines else 1.0
    holds = doubt < threshold
    evidence = _evidence(claim, grounds, look.window, holds, odds.contradicted > 0 and not null_doubt)
    kind = "claim" if odds.no_claim < 0 else "refusal" if odds.refusal > 0 else "courtesy"
    return Finding(claim, doubt, evidence, () if holds else _words_at_fault(odds), kind)


async def of_copy(claim: Claim, line: int, source: Source, models: Models) -> Finding:
    """A copied line is supported, unless its lead-in disowns it, as "These are myths:" does."""
    if (lead_in := source.lead_in(line)) is not None:
        quotes = source.quotes[lead_in], source.quotes[line]
        pair = " ".join(quote.text for quote in quotes), claim.text
        (support,) = (await models.nli_pairs([pair], use=Use.LARGE_CHECKER)).entailment.tolist()
        if support < 0.5:
            evidence = Evidence(claim.text, "unsupported", quotes)
            return Finding(claim, 1 - support, evidence, range(len(claim.wording.words)))
    return Finding(claim, 0.0, Evidence(claim.text, "supported", (source.quotes[line],)))


def is_in_doubt(odds: Odds) -> bool:
    return IN_DOUBT[0] < _chance(odds.wrong) < IN_DOUBT[1] and odds.no_claim < 0


def _words_at_fault(odds: Odds) -> set[int]:
    least = _AT_FAULT * _chance(max(odds.words))
    return {place for place, own in enumerate(odds.words) if _chance(own) >= least}


def _chance(odds: float) -> float:
    return 1 / (1 + math.exp(min(-odds, 700)))


async def _by_classes(claim: Claim, grounds: Grounds, models: Models) -> Finding:
    """One minus the probability of entailment, in the window that gives the most."""
    source, leads = grounds.source, leads_of(claim, grounds.source)
    if not source.lines:
        return Finding(claim, 1.0, Evidence(claim.query, "unsupported"))
    words = models.chunk_words(Use.CHECKER)
    wide = source.window_for(leads, words * _BYTES_PER_WORD if words else WIDE_WINDOW)
    windows = [wide if words else source.window_for(leads)]
    found = (await models.nli_pairs([(windows[0].text, claim.hypothesis)], use=Use.CHECKER)).probabilities
    if found[0, 0] <= 0.5:
        more = [own for own in (wide, *windows_to_sweep(wide, grounds, leads.barred)) if own != windows[0]]
        read = await models.nli_pairs([(own.text, claim.hypothesis) for own in more], use=Use.CHECKER)
        windows, found = windows + more, np.concatenate((found, read.probabilities))
    best = int(found[:, 0].argmax())
    doubt = float(1 - found[best, 0])
    # A model of two classes has no neutral one, and cannot tell why a claim is not supported.
    refuted = bool(found[0, 2] > 0.5 and found[0, 1] > 0)
    return Finding(
        claim,
        doubt,
        _evidence(claim, grounds, windows[best if doubt < 0.5 else 0], doubt < 0.5, refuted),
    )


def _evidence(claim: Claim, grounds: Grounds, window: Window, holds: bool, refuted: bool) -> Evidence:
    """Models also call unrelated text a contradiction, so one needs a line that shares the claim's words."""
    closest = window.closest if grounds.shares_language else ()
    on_topic = bool(closest or (window.places and not grounds.shares_language))
    ruling = "supported" if holds else "contradicted" if refuted and on_topic else "unsupported"
    shown = {each for place in closest for each in (place, *grounds.source.antecedents(place))}
    places = [at for at in window.places if at in shown or not (shown or ruling == "unsupported")]
    return Evidence(claim.query, ruling, tuple(grounds.source.quotes[place] for place in places))
