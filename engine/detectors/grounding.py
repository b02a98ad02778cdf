"""Each claim against the lines of the context that speak of it. docs/grounding.md explains the formula."""

import asyncio
from dataclasses import dataclass, replace
from itertools import pairwise, starmap

from engine.detectors.registry import detector
from engine.models.access import Models, Use
from engine.models.claims import Claims, claims_by_sentence, with_judge_if_atomic
from engine.records import Evidence, Row, Status, Unscorable, Verdict
from engine.text.claims import is_fragment
from engine.text.matching import names_and_numbers, terms, words
from engine.text.windows import Source, Window, opens_with_pronoun, refers_back, window_text

SILENCE = 0.25  # what the source's silence weighs beside a contradiction
SUREST = 0.02  # the lowest odds that the model is believed; it gives lower ones to many a false claim
WORDING = 20.0  # divides the odds of a claim in the source's own words, and multiplies a reworded one's
REWORDED = 0.6  # the share of new word pairs from which a claim counts as wholly reworded

_SETTLED = 0.3  # under this score no further window is read
_SAME_TOPIC = 1 / 3  # of a claim's terms; NLI models also call unrelated text a contradiction
_YES_OR_NO = frozenset("yes no true false 是 的 不 否 对 有 没".split())  # noqa: SIM905


@dataclass(frozen=True, slots=True)
class _Claim:
    text: str
    question: str = ""  # if the text says nothing without it

    @property
    def query(self) -> str:
        return f"{self.question} {self.text}".strip()

    @property
    def hypothesis(self) -> str:
        if not self.question:
            return self.text
        if self.question.endswith("？"):
            return f"问：{self.question}答：{self.text}"
        return f"Question: {self.question} Answer: {self.text.removesuffix('.')}."


@dataclass(frozen=True, slots=True)
class _Reading:
    score: float
    model_score: float  # what the score would be without the claim's wording
    evidence: Evidence

    @property
    def ruling(self) -> str:
        return self.evidence.ruling


@dataclass(frozen=True, slots=True)
class _Grounds:
    context: Source
    turns: Source  # what the user, the system and tools said before; the assistant is no witness for itself
    mentioned: frozenset[str]


@detector(uses=with_judge_if_atomic(Use.CONTEXT, Use.LARGE_NLI), version=2)
async def grounding(row: Row, models: Models, *, claims: Claims = "split") -> Verdict:
    """A claim is as supported as its best window makes it, and an answer is as bad as its worst claim."""
    context = Source(dict(enumerate(row.context or ())), "chunk")
    if not context.lines:
        raise Unscorable(Status.EMPTY, "The row's context is missing or blank, so nothing can support it.")
    told = {index: turn.content for index, turn in enumerate(row.history) if turn.role != "assistant"}
    conversation = " ".join((*(turn.content for turn in row.history), row.question or ""))
    grounds = _Grounds(context, Source(told, "turn", questions=False), context.terms | terms(conversation))
    lowered = context.is_lowered_in(sentence.claim for sentence in row.sentences)

    async def read_sentence(place: int, texts: list[str]) -> list[_Reading]:
        cased = map(context.with_capitals, texts) if lowered else texts
        own = (_claim(text, row, opening=not place) for text in cased)
        return await asyncio.gather(*(_best_reading(claim, grounds, models) for claim in own))

    split = await claims_by_sentence(row, models, claims, lambda sentence: [sentence])
    readings = await asyncio.gather(*starmap(read_sentence, enumerate(split)))
    worst = [max(own, key=lambda reading: reading.score) if own else None for own in readings]
    details = {
        "unrounded": max(reading.score for own in readings for reading in own),
        "model_alone": max(reading.model_score for own in readings for reading in own),
    }
    # Supported claims are not ranked, except after a question: one may still be the wrong answer to it.
    lowest = 0.0 if {"?", "？"}.intersection(row.question or "") else 0.5
    scores = tuple(reading.score * (reading.score >= lowest) if reading else None for reading in worst)
    evidence = tuple(reading.evidence if reading else None for reading in worst)
    return Verdict(max(score for score in scores if score is not None), scores, evidence, details)


def _claim(sentence: str, row: Row, *, opening: bool) -> _Claim:
    question = (row.question or "").strip()
    leans = opening and opens_with_pronoun(sentence) and question.endswith(("?", "？"))
    bare = is_fragment(sentence) and (opening or not sentence.endswith((".", "。")))
    if not (question and (leans or bare)):
        return _Claim(sentence)
    if refers_back(question):  # "Who wrote it?" needs the turn that named "it"
        earlier = (turn.content.strip() for turn in reversed(row.history) if turn.role == "user")
        question = f"{next((turn for turn in earlier if not refers_back(turn)), '')} {question}".strip()
    return _Claim(sentence, question)


async def _best_reading(claim: _Claim, grounds: _Grounds, models: Models) -> _Reading:
    # A line that is only a name, or that opens with a pronoun, may answer another question.
    stands_alone = not claim.question or (
        claim.text.endswith(".") and len(words(claim.text)) > 2 and not opens_with_pronoun(claim.text)
    )
    if stands_alone and (line := grounds.context.line_that_is(claim.text)):
        return _Reading(0.0, 0.0, Evidence(claim.text, "supported", (line,)))
    narrow, wide = grounds.context.windows(claim.query)
    best = await _read(claim, narrow, grounds, models)
    if best.score >= _SETTLED and wide != narrow:
        first, second = best, await _read(claim, wide, grounds, models)
        best = min(first, second, key=lambda reading: reading.score)
        if best.ruling == "unsupported" and first.ruling == "contradicted":
            best = replace(best, evidence=first.evidence)  # more lines only blurred the contradiction
    if best.ruling == "unsupported" and grounds.turns.terms & terms(claim.text):
        with_turns = await _read(claim, (*narrow, *grounds.turns.windows(claim.text)[0]), grounds, models)
        best = with_turns if with_turns.ruling == "supported" else best
    return best


async def _read(claim: _Claim, window: Window, grounds: _Grounds, models: Models) -> _Reading:
    premise, wanted = window_text(window), terms(claim.query)
    nli = await models.nli_pairs([(premise, claim.hypothesis)], large=True)
    entailment, neutral, contradiction = map(float, nli.probabilities[0])
    odds = (contradiction + SILENCE * neutral) / entailment
    shared = len(wanted & terms(premise)) / max(1, len(wanted))
    if neutral == 0:  # a two-class checker: trained for this task, but blind to why a claim is not supported
        score, refuted = _chance(odds), False
    else:
        invents = names_and_numbers(claim.text) - grounds.mentioned
        rewording = 1.0 if invents else _rewording(claim.text, premise)
        wording, refuted = WORDING ** (2 * rewording - 1), contradiction > max(neutral, entailment)
        # Copying excuses only silence on a short answer, which its question's premises often cause.
        if odds > 1 and (refuted or rewording > 0 or not claim.question):
            wording = max(1.0, wording)
        score = _chance(max(odds, SUREST) * wording)
    ruling = "supported" if score < 0.5 else "unsupported"
    if score >= 0.5 and refuted and shared >= _SAME_TOPIC:
        ruling = "contradicted"
    quotes = window if shared or ruling == "supported" else ()
    return _Reading(score, _chance(odds), Evidence(claim.query, ruling, quotes))


def _rewording(claim: str, premise: str) -> float:
    """From 0, where the premise has every pair of neighbouring words of the claim, to 1."""
    said, held = words(claim), words(premise)
    if _YES_OR_NO.issuperset(said):
        return 0.5
    if len(said) == 1:
        return float(said[0] not in held)
    pairs = set(pairwise(said))
    return min(1.0, len(pairs - set(pairwise(held))) / len(pairs) / REWORDED)


def _chance(odds: float) -> float:
    return odds / (1 + odds)
