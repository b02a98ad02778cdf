"""Cross-validated figures of `consensus`, and the weights to ship.

python -m benchmarks.accuracy.consensus DATA_FOLDER OWN_RUN [--cache FILE] [--borrowed FOLDER]
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.accuracy import wikibio
from benchmarks.accuracy.consensus import borrowed, unseen
from benchmarks.accuracy.consensus.answers import SAMPLE_COUNTS, answer_sets
from benchmarks.accuracy.consensus.fitting import SignedAnswer, cross_validated, fit, signed
from benchmarks.accuracy.scoring import Scoring
from engine.chances import any_of
from engine.console import run_command
from engine.detectors.consensus import DECAY
from engine.detectors.consensus.signs import WEIGHTS

Scored = Sequence[tuple[SignedAnswer, list[float]]]  # with its sentences' scores


def report(data: Path, own_run: Path, score: Scoring) -> Iterator[str]:
    examples = [(kind, signed(score(kind.rows, "consensus"))) for kind in answer_sets(data, own_run)]
    folds = cross_validated(examples)
    scored = [[(one, one.scores(folds[one.fold])) for one in answers] for _, answers in examples]
    yield "| Cross-validated | Answers | AUROC | Flagged: true | false | clean answers | other answers |"
    yield "|---" * 7 + "|"
    for (kind, _), own in zip(examples, scored, strict=True):
        yield f"| {kind.name} | {len(own)} | {' | '.join(_cells(own))} |"
    yield ""
    answers, scores = zip(*scored[len(SAMPLE_COUNTS) - 1], strict=True)
    yield from wikibio.beside_formula([one.row for one in answers], scores, score)
    yield ""
    yield from unseen.report(data, own_run, score)
    fitted = fit(examples)
    yield f"Fitted on all: {fitted}" + (", as shipped" if fitted == WEIGHTS else f"\nShipped: {WEIGHTS}")


def _cells(scored: Scored) -> list[str]:
    """The first three are of sentences where those have labels, and else of answers."""
    whole = np.array([(any(bad for _, bad in one.items()), any_of(own, DECAY)) for one, own in scored])
    items = whole
    if scored[0][0].row.sentence_labels is not None:
        labels = [bad for one, _ in scored for _, bad in one.items()]
        items = np.column_stack((labels, np.concatenate([own for _, own in scored])))
    flagged = (table[table[:, 0] == label, 1] >= 0.5 for table in (items, whole) for label in (0, 1))
    auroc = f"{roc_auc_score(*items.T):.3f}" if len(set(items[:, 0])) == 2 else ""
    return [auroc, *(f"{flags.mean():.1%}" if len(flags) else "" for flags in flagged)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="holds WikiBio GPT-3 and EVOUNA's TriviaQA part")
    parser.add_argument("own_run", type=Path, help="the answers/ of benchmarks.methods --rows 440")
    parser.add_argument("--cache", type=Path, help="an SQLite file that keeps NLI results between runs")
    parser.add_argument("--borrowed", type=Path, help="a run folder in which to check GPT-4's answers too")
    options = parser.parse_args()

    def show() -> None:
        for line in report(options.data, options.own_run, Scoring(options.cache)):
            print(line, flush=True)
        if options.borrowed:
            print("", *borrowed.report(options.data, options.borrowed), sep="\n")

    return run_command(show)


if __name__ == "__main__":
    sys.exit(main())
