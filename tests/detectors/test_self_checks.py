"""The methods that question a model: each formula by hand, and who sees what."""

import re

import pytest

from engine.records import Status
from tests.detectors.judges import CITING, DRAFT, ROW, Script, first_word_script
from tests.scripted import row, text_of, verdict


def verifier(listed="1. Pizarro\n2. Peru"):
    def reply(prompt, _):
        if "consistent" in prompt:
            return "No" if "Pizarro" in prompt else "Yes"
        replies = {
            "Correct the": "Revised",
            "put your own": "Sure:\n1. Q-who? Pizarro\n2. Q-where?\nPeru",
            "List": f"Question: Q-who? Zorn\nAnswer: {DRAFT}\nQ-where?",
            "numbered": listed,
            "Q-who": "Pizarro",
            "Q-where": "Peru",
        }
        return next(text for words, text in replies.items() if words in prompt)

    return Script(reply)


@pytest.mark.parametrize(
    ("variant", "blind"),
    [("joint", []), ("two_step", [2]), ("factored", [1, 1]), ("factor_revise", [1, 1])],
)
def test_cove_answers_its_questions_without_the_draft_unless_joint(variant, blind):
    judge = verifier()
    found = verdict("cove", ROW, judge, variant=variant)
    assert (found.score, found.details["revised_answer"]) == (0.5, "Revised")
    assert [check["check"] for check in found.details["checks"]] == ["Q-who? Pizarro", "Q-where? Peru"]
    assert [prompt.count("Q-") for prompt in judge.prompts if DRAFT not in prompt] == blind
    assert bool(judge.seeing("Pizarro (This conflicts")) == (variant == "factor_revise")


@pytest.mark.parametrize(
    ("listed", "answers"),
    [
        ("1. Peru\n2. Peru", ["Peru", "Peru"]),
        ("Sure:\n2) 3.5 km\n1) **Ames**", ["Ames", "3.5 km"]),
        ("1. Q-who?\nAmes\n\n2. **Q-where?** Peru", ["Ames", "Peru"]),
        ("Ames\n\nPeru", ["Ames", "Peru"]),
    ],
)
def test_two_step_cove_pairs_each_answer_with_its_question(listed, answers):
    checks = verdict("cove", ROW, verifier(listed), variant="two_step").details["checks"]
    assert [check["check"] for check in checks] == [f"Q-who? {answers[0]}", f"Q-where? {answers[1]}"]


@pytest.mark.parametrize("listed", ["1. Peru", "1. Q-who?\n2. Q-where?", "Sure\nAmes\nPeru"])
def test_cove_gives_no_score_if_a_question_stays_unanswered(listed):
    found = verdict("cove", ROW, verifier(listed), variant="two_step")
    assert (found.status, "no list of 2" in found.reason) == (Status.FAILED, True)


def test_cove_keeps_an_answer_that_passed_every_check():
    judge = first_word_script(consistent="Yes", List="1. Who?", Who="Zorn")
    assert verdict("cove", ROW, judge).details["revised_answer"] == DRAFT
    assert not judge.seeing("Correct the")


def test_metaqa_judges_each_mutation_alone_and_reverses_negations():
    judge = first_word_script(
        **{"P1\nNegate": "N1", "P2\nNegate": "N2"},
        Restate="1. P1\n2. P2",
        P1="Yes",
        P2="Not sure",
        N1="Yes",
        N2="Yes",
    )
    assert verdict("metaqa", ROW, judge).score == (0 + 0.5 + 1 + 1) / 4
    assert [len(re.findall(rf"[PN]\d|{DRAFT}", prompt)) for prompt in judge.seeing("true?")] == [1] * 4


def test_metaqa_takes_no_echo_for_a_negation():
    found = verdict("metaqa", ROW, first_word_script(Restate="1. P1.", Negate="p1", P1="Yes"))
    assert found.status is Status.FAILED
    assert "no negation" in found.reason
    judge = first_word_script(**{"P2\nNegate": "N2"}, Restate="1. P1.\n2. P2", Negate="p1", P2="Yes", N2="No")
    partly = verdict("metaqa", ROW, judge)
    assert (partly.score, [one["text"] for one in partly.details["paraphrases"]]) == (0, ["P2"])


def test_direct_query_averages_three_phrasings_and_marks_the_sentence():
    def reply(prompt, _):
        if '"A Fern\'s Progress"' in prompt:
            return "Yes"
        return {"Yes": 0.4, "No": 0.6} if "these works" in prompt else "No"

    found = verdict("direct_query", CITING, generator=Script(reply))
    assert found.sentence_scores == pytest.approx([(1 + 1 + 0.6) / 3, 0])
    assert found.score == pytest.approx(2.6 / 6)


def test_on_a_server_direct_query_counts_ten_draws():
    replies = iter((["Yes"] * 3 + ["No"] * 7) * 3)
    generator = Script(lambda *_: next(replies))
    generator.backend = "served"
    assert verdict("direct_query", row("Read “A Moss History”"), generator=generator).score == pytest.approx(
        0.7
    )
    assert len({request.seed for request in generator.requests}) == 30


@pytest.mark.parametrize(
    ("replies", "overlap"),
    [
        (["Ames and B. Cole", "The authors are Ames, Cole", "Deep Moss Networks is by Ames, Dunn"], 5 / 9),
        *(
            ([reply] * 3, 0)
            for reply in ("Sorry, I don't know.", "Unknown", "No authors are listed.", "佚名")
        ),
    ],
)
def test_indirect_query_is_the_overlap_of_independent_draws(replies, overlap):
    stream = iter(replies)
    generator = Script(lambda *_: next(stream))
    found = verdict("indirect_query", row("Read *Deep Moss Networks* by Zorn"), generator=generator)
    assert found.score == pytest.approx(1 - overlap)  # pairs: 1, 1/3, 1/3
    assert len({request.seed for request in generator.requests}) == 3
    assert {request.temperature for request in generator.requests} == {0.5}
    assert not generator.seeing("Zorn")


def test_an_answer_that_cites_nothing_gets_no_score():
    found = verdict("direct_query", row("It's the dogs' \"best friend\" theory"), generator=Script(None))
    assert found.status is Status.EMPTY


@pytest.mark.parametrize(("satisfied_after", "rounds"), [(2, 2), (99, 5)])
def test_the_examiner_follows_up_until_satisfied_or_out_of_rounds(satisfied_after, rounds):
    def examine(prompt, _):
        if "ask the witness more" in prompt:
            return "Yes" if prompt.count("Witness:") < satisfied_after else "No"
        return {"Yes": 0.2, "No": 0.8} if "bear" in prompt else f"When {prompt.count('Witness:')}?"

    examiner, witness = Script(examine), Script(lambda *_: "In 1535")
    found = verdict("cross_exam", ROW, examiner, generator=witness)
    assert found.score == pytest.approx(0.8)
    assert examiner.seeing("bear")[0].count("In 1535") == len(witness.requests) == rounds
    assert len(witness.requests[-1].prompt) == 2 * rounds - 1
    assert not any(words in text_of(asked) for asked in witness.requests for words in ("expose", DRAFT))


def test_a_witness_sees_the_source_once():
    examiner = Script(
        lambda prompt, request: "Yes" if request.forced else f"When {prompt.count('Witness:')}?"
    )
    witness = Script(lambda *_: "In 1535")
    verdict("cross_exam", row(DRAFT, context=("The charter",)), examiner, generator=witness, rounds=2)
    assert [text_of(request).count("The charter") for request in witness.requests] == [1, 1]


def test_an_examiner_who_repeats_itself_has_no_more_to_ask():
    examiner = first_word_script(more="Yes", bear="No", expose="When?")
    found = verdict("cross_exam", ROW, examiner, generator=Script(lambda *_: "In 1535"))
    assert found.details["examinations"][0]["transcript"] == [{"questions": "When?", "answers": "In 1535"}]


def test_three_examinations_are_independent_and_vote():
    openings = iter("abc")

    def examine(prompt, _):
        if "bear" in prompt:
            return {"Yes": 1} if "Examiner: a" in prompt else {"Yes": 0.4, "No": 0.6}
        return next(openings)

    found = verdict(
        "cross_exam", ROW, Script(examine), generator=Script(lambda *_: "So"), examinations=3, rounds=1
    )
    assert found.score == pytest.approx(2 / 3)
