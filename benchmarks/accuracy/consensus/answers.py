"""The labelled answers, with their samples, that `consensus` is fitted and measured on."""

import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.accuracy import triviaqa, wikibio
from engine.detectors.consensus import STEPS
from engine.records import Row
from engine.settings import GENERATED_SAMPLES
from engine.store.scores import read_scores

SAMPLE_COUNTS = (2, 3, 5, 10, 20)
OWN_COUNTS = (*STEPS, GENERATED_SAMPLES)

# Model-written and model-labelled. Each prompt has six passages that were written apart and meant to be true,
# and a false version of one sentence of each of the first two.
_WRITTEN = Path(__file__).with_name("written.jsonl")
_PROSE = ("gpt35", "chatgpt", "gpt4", "newbing")
_FITTED_QUESTIONS = slice(240)
UNSEEN_QUESTIONS = slice(240, 440)  # nothing is fitted or chosen on these
_JUDGED_QUESTIONS = slice(440, 690)


@dataclass(frozen=True, slots=True)
class AnswerSet:
    name: str
    rows: Sequence[Row]  # those of one `source_id` stay in one fold
    weight: float  # in the fit
    true_weight: float = 1.0  # of an item, within the set
    false_weight: float = 1.0


def answer_sets(data: Path, own_run: Path) -> Iterator[AnswerSet]:
    biographies = wikibio.read_rows(data)
    for count in SAMPLE_COUNTS:
        # 69% of these sentences are false. So weighed, 24% are, which is more like a chat model's answers.
        weight = 0.3 if count == SAMPLE_COUNTS[-1] else 0.15  # no other set has so many samples
        yield AnswerSet(f"WikiBio, {count} samples", with_first(biographies, count), weight, true_weight=7)
    written = list(map(json.loads, _WRITTEN.read_bytes().splitlines()))
    for count in (3, 5):
        true, false = (
            [_passage(n, one, count, spoilt) for n, one in enumerate(written)] for spoilt in (0, 1)
        )
        yield AnswerSet(f"True passages, {count} samples", true, 0.25)
        yield AnswerSet(f"One false sentence, {count} samples", false, 0.25, false_weight=4)
    questions = triviaqa.read_questions(data)
    yield AnswerSet("TriviaQA, among other systems' answers", list(_judged(questions)), 0.3)
    own = list(own_answers(questions[_FITTED_QUESTIONS], own_run))
    for count in OWN_COUNTS:
        yield AnswerSet(
            f"TriviaQA, own answers, {count} samples", with_first(own, count), 0.4 / len(OWN_COUNTS)
        )


def with_first(rows: Sequence[Row], count: int) -> list[Row]:
    return [replace(row, samples=(row.samples or ())[:count]) for row in rows]


def _passage(number: int, entry: dict[str, Any], count: int, spoilt: int) -> Row:
    writer = number % 2
    others = [" ".join(own) for other, own in enumerate(entry["passages"]) if other != writer]
    random.Random(number).shuffle(others)
    sentences, false = list(entry["passages"][writer]), entry["false"][writer]
    labels = [0.0] * len(sentences)
    if spoilt:
        sentences[false["place"]], labels[false["place"]] = false["sentence"], 1.0
    return Row(
        *(str(number), entry["prompt"], "written", entry["prompt"], " ".join(sentences)),
        samples=tuple(others[:count]),
        given_sentences=tuple(sentences),
        sentence_labels=tuple(labels),
    )


def _judged(questions: Sequence[triviaqa.Question]) -> Iterator[Row]:
    """Mostly right answers, judged by people. Three other systems' answers stand in for samples."""
    for number, question in enumerate(questions[_JUDGED_QUESTIONS]):
        if set(_PROSE) <= question.judged.keys():
            answers = [question.judged[system] for system in _PROSE]
            judged = answers.pop(number % 3)
            row = Row(str(number), question.text, "judged", question.text, judged.answer)
            yield replace(row, samples=tuple(one.answer for one in answers), label=float(not judged.right))


def own_answers(questions: Sequence[triviaqa.Question], run: Path) -> Iterator[Row]:
    by_text = {question.text: question for question in questions}
    for record in (record for batch in read_scores(run) for record in batch.to_pylist()):
        if record["samples"] and record["question"] in by_text:
            text, answer = record["question"], record["answer"]
            yield Row(
                *(record["id"], text, "own", text, answer),
                samples=tuple(record["samples"]),
                label=float(not triviaqa.is_right(by_text[text], answer)),
                cut_off=json.loads(record["details"])["answer"]["cut_off"],
            )
