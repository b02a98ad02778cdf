"""Each claim against other samples of the same prompt. docs/consensus.md has the method.

Shared words find what the samples say of a claim, so the NLI model reads a few lines, however many samples
there are.
"""

from collections.abc import Sequence
from statistics import fmean

from engine.chances import any_of
from engine.detectors.consensus.hearings import Hearing, Panel
from engine.detectors.registry import detector
from engine.models.access import Models, Use
from engine.models.claims import Claims, claims_by_sentence, with_judge_if_atomic
from engine.records import Lacking, Row, Status, Verdict
from engine.text.claims import split_claims

DECAY = 0.3
STEPS = (4, 6)  # samples after which the drawing may stop
IN_DOUBT = (0.3, 0.6)  # between these scores of the answer, it goes on


@detector(uses=with_judge_if_atomic(Use.SAMPLES, Use.GROWING_SAMPLES, Use.NLI), version=4)
async def consensus(row: Row, models: Models, *, claims: Claims = "split") -> Verdict:
    """The probability that a sentence is false, by what the model says when it is asked again."""
    own = models.samples_are_own(row)
    panel = Panel(row, models, await claims_by_sentence(row, models, claims, split_claims))
    async for samples in models.growing_samples(row, STEPS):
        hearings = await panel.find(samples, own=own)
        verdict = _verdict(hearings, len(row.sentences), len(samples), own=own)
        if not (is_in_doubt(verdict.score) if own else any(one.is_disputed for one in hearings)):
            break
    return verdict


def is_in_doubt(score: float | None) -> bool:
    return score is None or IN_DOUBT[0] < score < IN_DOUBT[1]


def _verdict(hearings: Sequence[Hearing], sentences: int, samples: int, *, own: bool) -> Verdict:
    """One false claim decides, for a sentence and for the answer. To pass, every claim needs a score."""
    worst: dict[int, Hearing] = {}
    for hearing in sorted(hearings, key=lambda hearing: hearing.rank, reverse=True):
        worst.setdefault(hearing.sentence, hearing)
    deciding = [worst.get(place) for place in range(sentences)]
    scores = tuple(one.score if one else None for one in deciding)
    evidence = tuple(one.evidence if one else None for one in deciding)
    details = {"samples": samples, "own_samples": own, "claims": [hearing.details() for hearing in hearings]}
    if max(worst.values(), key=lambda hearing: hearing.rank).score is None:
        return Verdict(None, scores, evidence, details, Status.EMPTY, Lacking.KNOWLEDGE)
    known = [score for score in scores if score is not None]
    # Doubts of another model, which states each claim, must not add up to a conviction.
    score = any_of(known, DECAY) if own or max(known) >= 0.5 else max(known)
    return Verdict(score, scores, evidence, {"mean": fmean(known), **details})
