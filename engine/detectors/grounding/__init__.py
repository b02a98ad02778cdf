"""Each claim against the lines of its source that speak of it. docs/grounding.md has the method."""

import asyncio
from itertools import starmap

from engine.detectors.grounding.claims import Claim, barred_lines, make_claim
from engine.detectors.grounding.findings import Finding, Readers, of_copy
from engine.detectors.grounding.looks import Grounds
from engine.detectors.grounding.source import Source
from engine.detectors.grounding.spans import marked_spans
from engine.detectors.registry import detector
from engine.models.access import Models, Use
from engine.models.claims import Claims, claims_by_sentence, with_judge_if_atomic
from engine.records import Lacking, Row, Sentence, Status, Unscorable, Verdict


@detector(uses=with_judge_if_atomic(Use.CONTEXT, Use.CHECKER, Use.LARGE_CHECKER), version=4)
async def grounding(row: Row, models: Models, *, claims: Claims = "split") -> Verdict:
    """The probability that the source contradicts a sentence or does not support it."""
    if not row.has_source:
        raise Unscorable(Status.EMPTY, Lacking.CONTEXT)
    grounds, readers, sentences = Grounds(row), Readers(models), row.sentences
    split = await claims_by_sentence(row, models, claims, lambda sentence: [sentence])
    placed = [(at, text) for at, texts in enumerate(split) for text in texts if any(map(str.isalnum, text))]
    made = [make_claim(text, row, sentences, at) for at, text in placed]
    findings: list[Finding | None] = [None] * len(split)  # of each sentence's worst claim
    for (at, _), found in zip(placed, await _find(made, grounds, readers), strict=True):
        if not (worst := findings[at]) or found.doubt > worst.doubt:
            findings[at] = found
    # What the user or the judge gave as a claim is scored as one.
    may_drop = claims == "split" and row.given_sentences is None
    kept = [None if one and may_drop and one.kind != "claim" else one for one in findings]
    if not (doubts := [one.doubt for one in kept if one]):
        if any(one and one.kind == "refusal" for one in (*findings, *row.pieces)):
            raise Unscorable(Status.ABSTAINED, "The answer declines to answer, and claims nothing.")
        raise Unscorable(Status.EMPTY, "The answer only greets or asks, and claims nothing.")
    return Verdict.per_sentence(
        (readers.score([one.doubt]) if one else None for one in kept),
        score=readers.score(doubts),
        evidence=(one.evidence if one else None for one in kept),
        details={"checker": "learned" if readers.first else "class probabilities"},
        spans=starmap(_spans, zip(kept, sentences, strict=True)),
    )


async def _find(claims: list[Claim], grounds: Grounds, readers: Readers) -> list[Finding]:
    """Where the source is silent, what the user or the system said earlier may support a claim."""
    found = await _against(claims, grounds, readers)
    if silent := [
        at
        for at, one in enumerate(found)
        if one.evidence.ruling == "unsupported" and grounds.turns_add_to(one.claim.wording.words)
    ]:
        told = await _against([claims[at] for at in silent], grounds.with_turns(), readers)
        for at, one in zip(silent, told, strict=True):
            found[at] = one if one.evidence.ruling == "supported" else found[at]
    return found


async def _against(claims: list[Claim], grounds: Grounds, readers: Readers) -> list[Finding]:
    source = grounds.source
    lines = [_copied_line(claim, source) for claim in claims]
    copies = [(claim, line) for claim, line in zip(claims, lines, strict=True) if line is not None]
    others = [claim for claim, line in zip(claims, lines, strict=True) if line is None]
    read = iter(await readers.find(others, grounds))
    copied = iter(await asyncio.gather(*(of_copy(*own, source, readers.models) for own in copies)))
    return [next(read if line is None else copied) for line in lines]


def _copied_line(claim: Claim, source: Source) -> int | None:
    line = source.line_that_is(claim.text) if claim.stands_alone else None
    return None if line is None or line in barred_lines(claim, source) else line


def _spans(finding: Finding | None, sentence: Sentence) -> list[tuple[int, int]]:
    if finding is None or finding.evidence.ruling == "supported":
        return []
    return marked_spans(finding.claim, finding.faults, sentence)
