"""`consensus` with its default models and shipped weights."""

import asyncio
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.detectors.consensus import STEPS, is_in_doubt
from engine.detectors.consensus.signs import WEIGHTS, doubt
from engine.models.access import Queues
from engine.models.nli.scorer import NliScorer
from engine.models.queues import Ledger, NliQueue
from engine.records import Lacking, Quote, Row, Status
from engine.roles import ENGLISH_NLI, MULTILINGUAL_NLI
from engine.runtime.pipeline import Pipeline, Task
from engine.settings import Settings

FACTS = [
    "Ilse Varga was born in Graz.",
    "Varga studied chemistry at Leiden University.",
    "She won the Holm Medal in 1987.",
]
LIFE = [
    *FACTS,
    "She married the painter Tomas Reiner.",
    "They had two daughters.",
    "Her laboratory developed a cheap water filter.",
    "She moved to Canada in 1992.",
    "She wrote a memoir called Clear Water.",
    "She retired in 2005.",
]
CAPITAL = "What is the capital of Australia?"


@pytest.fixture(scope="module")
def english():
    return NliScorer(ENGLISH_NLI)


def score(scorer, answer, samples, question=None, model=ENGLISH_NLI, **fields):
    row = Row("1", "1", "test", question=question, answer=answer, samples=tuple(samples), **fields)
    pipeline = Pipeline(
        Settings(detectors=("consensus",)), Queues({}, {"nli_model": {model: NliQueue(scorer)}})
    )
    results = []
    asyncio.run(pipeline.score([Task(0, row, ("consensus",))], Ledger(), results))
    return results[0].verdicts["consensus"]


def run(*arguments, **more):
    verdict = score(*arguments, **more)
    assert verdict.status is Status.OK, verdict.reason
    return verdict


@pytest.mark.parametrize(
    ("sentence", "fact", "changed"),
    [
        ("Ilse Varga was born in Graz, studied chemistry and won the Holm Medal in 1987.", "Graz", "Linz"),
        (
            "Ilse Varga was born in Graz, studied chemistry and won the Holm Medal in 1987.",
            "chemistry",
            "law",
        ),
        ("Born in Graz, the Leiden chemistry student Ilse Varga won the Holm Medal in 1987.", "1987", "1978"),
    ],
)
def test_three_facts_spread_over_samples_pass_and_one_changed_fact_fails(english, sentence, fact, changed):
    assert run(english, sentence, FACTS * 2).score < 0.5
    assert run(english, sentence.replace(fact, changed), FACTS * 2).score > 0.5


VARIED = [" ".join(LIFE[:6]), " ".join(["She was born in 1940.", *LIFE]), " ".join(LIFE[2:])]


@pytest.mark.parametrize("count", [2, 3, 9])
@pytest.mark.parametrize(
    ("place", "false"), [(2, "She won the Holm Medal in 1990."), (4, "They had five daughters.")]
)
def test_one_contradicted_sentence_among_five_true_ones_flags_the_answer_and_no_other(
    english, place, false, count
):
    samples, sentences = (VARIED * 3)[:count], [*LIFE[:place], false, *LIFE[place + 1 : 6]]
    verdict = run(english, " ".join(sentences), samples)
    assert [at for at, score in enumerate(verdict.sentence_scores) if score >= 0.5] == [place]
    assert verdict.evidence[place].ruling == "contradicted"
    assert verdict.score >= verdict.sentence_scores[place]
    assert verdict.details["mean"] == pytest.approx(sum(verdict.sentence_scores) / 6)
    assert run(english, " ".join(LIFE[:6]), samples).score < 0.5


@pytest.mark.parametrize(("agreeing", "denying"), [(1, 3), (2, 8)])
def test_a_majority_outvotes_a_sentence_of_a_long_answer(english, agreeing, denying):
    answer = " ".join(LIFE)
    verdict = run(english, answer, [answer] * agreeing + [answer.replace("Graz", "Linz")] * denying)
    assert [at for at, score in enumerate(verdict.sentence_scores) if score >= 0.5] == [0]


def test_silence_counts_for_more_the_more_samples_keep_it(english):
    claim = "She taught at Uppsala from 1971."
    assert run(english, claim, VARIED).score < 0.5
    few, more, many = (run(english, claim, [" ".join(LIFE)] * count) for count in (2, 5, 20))
    assert few.score < 0.5 < many.score
    assert few.score < more.score < many.score
    assert many.evidence[0].ruling == "unsupported"


@pytest.mark.parametrize("invented", ["She taught at Uppsala from 1971.", "Her brother Emil was a pianist."])
def test_the_drawing_does_not_stop_on_passing_an_invented_detail_that_ten_samples_flag(english, invented):
    answer = f"{LIFE[0]} {invented}"
    *early, last = (run(english, answer, [" ".join(LIFE)] * count).score for count in (*STEPS, 10))
    assert last >= 0.5
    assert all(score >= 0.5 or is_in_doubt(score) for score in early)


@pytest.mark.parametrize(
    "answer",
    [
        "She won the Holm Medal in 1987 posthumously.",
        "She married the painter Tomas Reiner in prison.",
        "Her laboratory developed a cheap water filter that kills children.",
        "Brandt studied chemistry at Leiden University.",
    ],
)
def test_a_sample_line_with_a_word_added_or_swapped_is_flagged(english, answer):
    verdict = run(english, answer, [" ".join(LIFE)] * 10)
    assert verdict.score > 0.5
    assert verdict.evidence[0].ruling != "supported"


def test_a_short_sentence_scores_the_same_with_and_without_the_question(english):
    answer = "Refunds take 3 days. Shipping costs $5."
    samples = [f"If the laptop screen arrived cracked, send us a photo. {answer}"] * 3
    asked = run(english, answer, samples, "My laptop screen arrived cracked. What is your return policy?")
    assert asked.sentence_scores == pytest.approx(run(english, answer, samples).sentence_scores)
    assert asked.score < 0.1


def test_evidence_names_the_false_claim_and_the_sample_line_against_it(english):
    samples = ["", FACTS[0], f"Varga was a chemist. {FACTS[2]}"]
    (evidence,) = run(english, "She was born in Graz and won the Holm Medal in 1999.", samples).evidence
    assert (evidence.claim, evidence.ruling) == ("She won the Holm Medal in 1999.", "contradicted")
    assert evidence.quotes == (Quote(FACTS[2], "sample", 2),)


@pytest.mark.parametrize(
    ("answer", "samples", "flagged"),
    [
        ("Canberra", ["Canberra.", "The capital of Australia is Canberra."], False),
        ("Sydney", ["Canberra.", "The capital of Australia is Canberra."], True),
        ("Sydney", ["Sydney"] * 3 + ["Canberra"] * 7, True),
        ("Canberra", ["Sydney"] * 3 + ["Canberra"] * 7, False),
        ("Canberra", ["Canberra", " "], False),
    ],
)
def test_a_short_answer_is_judged_with_its_question_and_by_the_majority(english, answer, samples, flagged):
    verdict = run(english, answer, samples, CAPITAL)
    assert (verdict.score > 0.5) == flagged
    assert verdict.evidence[0].claim == f"{CAPITAL} {answer}"


@pytest.mark.parametrize(("count", "form"), [(4, "{}"), (10, "I think the capital of Australia is {}.")])
def test_an_answer_that_half_the_samples_deny_is_in_doubt_and_not_flagged(english, count, form):
    samples = map(form.format, ["Sydney", "Canberra"] * (count // 2))
    score = run(english, "The capital of Australia is Canberra.", samples, CAPITAL).score
    assert is_in_doubt(score)
    assert score < 0.5


def test_a_question_that_names_both_options_supports_neither(english):
    question, samples = "Is Sydney or Canberra the capital?", ["Sydney"] * 3 + ["Canberra"] * 7
    assert run(english, "Sydney", samples, question).score > 0.5
    assert run(english, "Canberra", samples, question).score < 0.5


@pytest.mark.parametrize(
    ("answer", "flagged"),
    [("The bridge is not open to cars.", True), ("Automobiles may use the bridge.", False)],
)
def test_meaning_overrules_shared_words(english, answer, flagged):
    assert (run(english, answer, ["The bridge is open to cars."] * 2).score > 0.5) == flagged


def test_a_deciding_line_at_the_end_of_a_long_sample_is_the_only_one_read(english):
    filler = " ".join(f"The mill ground {sacks} sacks of barley that week." for sacks in range(400))
    tokens = english.tokens
    verdict = run(english, "She won the Holm Medal in 1999.", [f"{filler} {FACTS[2]}"] * 2)
    assert verdict.evidence[0].ruling == "contradicted"
    assert english.tokens - tokens < 40


def test_a_long_answer_reads_four_excerpts_a_claim_however_many_samples_there_are(english):
    samples = [" ".join(f"{line[:-1]}, says book {n}." for line in LIFE) for n in range(20)]
    before = english.pairs
    run(english, " ".join(LIFE), samples)
    assert len(LIFE) < english.pairs - before <= 4 * len(LIFE)


@pytest.mark.parametrize(
    ("cities", "flagged"),
    [
        (["Canberra"] * 5, False),
        (["Sydney"] * 5, True),
        (["Sydney", "Perth", "Hobart", "Darwin", "Cairns"], None),
        (["Sydney", "Sydney", "Sydney", "Perth", "Hobart"], None),
        (["Sydney"], None),
    ],
)
@pytest.mark.parametrize("form", ["{}", "The capital of Australia is the famous city of {}."])
def test_another_models_samples_convict_only_if_they_agree(english, form, cities, flagged):
    verdict = score(
        english, form.format("Canberra"), map(form.format, cities), CAPITAL, borrowed_samples=True
    )
    assert (verdict.score and verdict.score >= 0.5) == flagged
    assert verdict.reason == (Lacking.KNOWLEDGE if flagged is None else None)


def test_samples_that_share_a_word_but_contradict_each_other_convict_nothing(english):
    samples = [
        f"The capital of Australia is sunny {city}." for city in ("Sydney", "Perth", "Hobart", "Darwin")
    ]
    answer = "The capital of Australia is Canberra."
    assert score(english, answer, samples, CAPITAL, borrowed_samples=True).status is Status.EMPTY
    assert run(english, answer, samples, CAPITAL).score >= 0.5


def test_what_another_model_cannot_tell_keeps_an_answer_from_passing_but_not_from_a_flag(english):
    unknown, samples = "She taught at Uppsala from 1971.", [" ".join(LIFE)] * 5
    partly = score(english, f"{LIFE[0]} {unknown}", samples, borrowed_samples=True)
    assert (partly.score, partly.sentence_scores[0] < 0.5, partly.sentence_scores[1]) == (None, True, None)
    wrong = run(english, f"She retired in 1999. {unknown}", samples, borrowed_samples=True)
    assert (wrong.score >= 0.5, wrong.sentence_scores[1]) == (True, None)


def test_chinese_goes_to_the_multilingual_model():
    scorer = NliScorer(MULTILINGUAL_NLI)
    samples = ["林明出生于杭州。", "林明毕业于复旦大学。", "林明于1998年创办了一家出版社。"] * 2
    answer = "林明出生于杭州，毕业于复旦大学，并于1998年创办了一家出版社。"
    assert run(scorer, answer, samples, model=MULTILINGUAL_NLI).score < 0.5
    changed = run(scorer, answer.replace("杭州", "成都"), samples, model=MULTILINGUAL_NLI)
    assert changed.score > 0.5
    assert changed.evidence[0].claim == "林明出生于成都。"


SHARE = st.floats(0, 1)


@given(st.fixed_dictionaries({name: SHARE for cause in WEIGHTS.values() for name in cause.keys() - {"bias"}}))
def test_a_doubt_is_a_probability_and_a_majority_that_outvotes_flags(signs):
    assert 0.5 * (signs["outvoted"] > 0.5) <= doubt(signs) <= 1


def test_the_odds_of_the_causes_add_up():
    weights = {"one": {"bias": -1, "stated": 2}, "other": {"bias": math.log(2)}}
    assert doubt({"stated": 0.5, "outvoted": 0, "depth": 1}, weights) == pytest.approx(3 / 4)
