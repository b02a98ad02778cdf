"""The shipped `consensus` on a generator's own answers to questions that had no part in its design."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.accuracy.consensus.answers import OWN_COUNTS, UNSEEN_QUESTIONS, own_answers, with_first
from benchmarks.accuracy.scoring import Scoring
from benchmarks.accuracy.triviaqa import read_questions
from engine.analysis.bootstrap import estimate
from engine.detectors.consensus import is_in_doubt
from engine.records import Row
from engine.settings import GENERATED_SAMPLES

_BASELINES = ("selfcheck_nli", "selfcheck_ngram")


def report(data: Path, own_run: Path, score: Scoring) -> Iterator[str]:
    rows = list(own_answers(read_questions(data)[UNSEEN_QUESTIONS], own_run))
    if not rows:
        yield f"{own_run} lacks the unseen questions; add --rows {UNSEEN_QUESTIONS.stop} to its command"
        return

    def scores(detector: str, rows: Sequence[Row]) -> np.ndarray:
        return np.array([result.verdicts[detector].score for result in score(rows, detector)], float)

    # A verdict depends only on the samples so far, so a run's stops follow from the fixed counts.
    steps = np.column_stack([scores("consensus", with_first(rows, count)) for count in OWN_COUNTS])
    goes_on = np.isnan(steps) | np.vectorize(is_in_doubt)(steps)
    stops = goes_on[:, :-1].cumprod(axis=1).sum(axis=1)
    found = {
        "consensus, while in doubt": (steps[np.arange(len(rows)), stops], np.take(OWN_COUNTS, stops).mean()),
        "consensus": (steps[:, -1], GENERATED_SAMPLES),
        **{name: (scores(name, rows), GENERATED_SAMPLES) for name in _BASELINES},
    }
    labels = np.array([row.label for row in rows])
    yield "| Unseen own answers | Scored | Samples | AUROC (95% interval) |\n|---|---|---|---|"
    for name, (own, samples) in found.items():
        known = np.flatnonzero(~np.isnan(own))
        auroc = estimate(labels[known], own[known], known)["auroc"]
        shown = f"{auroc.value:.3f} ({auroc.low:.2f} to {auroc.high:.2f})"
        yield f"| {name} | {len(known)} | {samples:.2f} | {shown} |"
