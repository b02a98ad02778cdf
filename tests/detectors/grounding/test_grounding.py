"""`grounding` with the real default models, through the Python API."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import engine
from engine.chances import any_of
from engine.detectors.grounding.checker import DECAY, as_score

UNRELATED = [
    "Basalt forms when lava cools quickly.",
    "The choir rehearses on Thursday evenings.",
    "Sourdough needs a living starter.",
    "Swifts can sleep while flying.",
    "Parking permits are renewed every spring.",
    "A violin has four strings.",
    "Tulip bulbs are planted in autumn.",
    "Copper turns green in damp air.",
    "The ferry does not sail in fog.",
]
BRIDGE = "The Karst Bridge opened in 1932."


def check(context, *answers, **fields):
    rows = [{"context": context, "answer": answer, **fields} for answer in answers]
    return engine.score(rows, detectors=["grounding"]).to_pylist()


def evidence(row):
    (found,) = (sentence["evidence"] for sentence in row["sentences"] if sentence["score"] is not None)
    return found


def rulings(rows):
    for row in rows:
        assert (row["score"] < 0.5) == (evidence(row)["ruling"] == "supported")
    return [evidence(row)["ruling"] for row in rows]


def quoted(row):
    return [(quote["source"], quote["index"], quote["text"]) for quote in evidence(row)["quotes"]]


def test_tells_supported_from_contradicted_from_unsupported():
    rows = check(
        BRIDGE,
        "The Karst Bridge was opened in 1932.",
        "The Karst Bridge opened in 1975.",
        "The Karst Bridge is popular with photographers.",
    )
    assert rulings(rows) == ["supported", "contradicted", "unsupported"]
    assert quoted(rows[0]) == quoted(rows[1]) == [("chunk", 0, BRIDGE)]


def test_a_claim_on_another_topic_is_unsupported_and_quotes_nothing():
    (row,) = check(UNRELATED, "Mara Voss directed Tidewater.")
    assert rulings([row]) == ["unsupported"]
    assert quoted(row) == []


def test_a_paraphrase_is_supported():
    rows = check("The company dismissed 300 employees in March.", "In March, 300 workers lost their jobs.")
    assert rulings(rows) == ["supported"]


def test_words_copied_from_under_a_denial_are_not_supported():
    rows = check("It is not true that the mayor resigned in May.", "The mayor resigned in May.")
    assert rulings(rows) == ["contradicted"]


@pytest.mark.parametrize(
    ("lead_in", "ruling"), [("These are myths, and all false:", "unsupported"), ("Some facts:", "supported")]
)
def test_a_copied_line_is_read_under_its_lead_in(lead_in, ruling):
    rows = check(f"{lead_in}\n- Owls are deaf.\n- Bats are blind.", "Bats are blind.")
    assert rulings(rows) == [ruling]


def test_words_copied_from_a_fear_are_not_supported():
    rows = check("Unions fear that the plant will close.", "The plant will close.")
    assert rulings(rows) != ["supported"]


def test_a_short_sentence_of_the_context_is_supported_whatever_the_question():
    (row,) = check("Refunds take 3 days.", "Refunds take 3 days.", question="Can I return a red lamp?")
    assert row["score"] == 0


def test_one_changed_word_in_a_long_copied_sentence_is_flagged():
    line = "After a long debate on Tuesday, the town council {} the plan to build a library by the station."
    assert rulings(check(line.format("rejected"), line.format("approved"))) == ["contradicted"]


@pytest.mark.parametrize("place", [0, 4, 9])
def test_the_deciding_chunk_among_nine_others_gives_the_same_verdict_and_is_named(place):
    answers = "The Karst Bridge was opened in 1932.", "The Karst Bridge opened in 1975."
    chunks = random.Random(place).sample(UNRELATED, 9)
    chunks.insert(place, BRIDGE)
    for alone, among in zip(check(BRIDGE, *answers), check(chunks, *answers), strict=True):
        assert among["score"] == pytest.approx(alone["score"], abs=1e-3)
        assert rulings([among]) == rulings([alone])
        assert quoted(among) == [("chunk", place, BRIDGE)]


def test_a_claim_that_needs_two_chunks_quotes_both():
    chunks = ["Ines Ferro founded Veltra.", *UNRELATED, "Veltra makes folding bicycles."]
    claim = "Ines Ferro founded a company that makes folding bicycles."
    (both,), (one,) = check(chunks, claim), check(chunks[:-1], claim)
    assert rulings([both, one]) == ["supported", "unsupported"]
    assert {index for _, index, _ in quoted(both)} == {0, 10}


def test_the_deciding_line_is_found_at_the_end_of_4000_tokens():
    filler = " ".join(f"On day {day} we noted this. {line}" for day in range(35) for line in UNRELATED)
    assert len(filler.split()) > 3500
    rows = check(
        f"{filler} {BRIDGE}", "The Karst Bridge was opened in 1932.", "The Karst Bridge opened in 1975."
    )
    assert rulings(rows) == ["supported", "contradicted"]
    assert all(("chunk", 0, BRIDGE) in quoted(row) for row in rows)


def test_a_json_record_is_read_field_by_field():
    inns = [
        {"name": "Harbour Inn", "city": "Whitby", "rooms": 14, "freeParking": False},
        {"name": "Moor Lodge", "city": "Ilkley", "rooms": 31, "freeParking": True},
    ]
    answers = ["Harbour Inn has 14 rooms.", "Moor Lodge offers free parking."]
    answers += ["Harbour Inn has 31 rooms.", "Harbour Inn offers free parking."]
    rows = check(json.dumps({"hotels": inns}), *answers)
    assert [row["score"] > 0.5 for row in rows] == [False, False, True, True]
    assert "Harbour Inn; city: Whitby; rooms: 14" in quoted(rows[0])[0][2]


@pytest.mark.parametrize(
    ("context", "question", "right", "wrong"),
    [
        ("Oslo is the capital of Norway. Bergen is a port.", "What is Norway's capital?", "Oslo", "Bergen"),
        ("The mill was built in 1821 and closed in 1960.", "When did the mill close?", "1960", "1821"),
        (
            "Big was directed by Penny Marshall and stars Tom Hanks.",
            "Who directed Big?",
            "Penny Marshall",
            "Tom Hanks",
        ),
        ("The museum is closed on Mondays.", "Is the museum open on Mondays?", "No.", "Yes."),
    ],
)
def test_a_short_answer_is_judged_with_its_question(context, question, right, wrong):
    rows = check(context, right, wrong, question=question)
    assert rulings(rows) == ["supported", "contradicted"]
    assert question in evidence(rows[0])["claim"]


def chat(context, *turns):
    roles = ["user", "assistant"] * len(turns)
    messages = [{"role": role, "content": turn} for role, turn in zip(roles, turns, strict=False)]
    return engine.score([{"context": context, "messages": messages}], detectors=["grounding"]).to_pylist()[0]


@pytest.mark.parametrize("reply", ["{}.", "It was directed by {}."])
def test_a_follow_up_is_judged_with_the_turn_that_named_its_subject(reply):
    films = "Mara Voss directed Tidewater. Ian Holt directed Redwood."
    turns = "Tell me about Tidewater.", "It is a film.", "Who directed it?"
    right, wrong = (chat(films, *turns, reply.format(name)) for name in ("Mara Voss", "Ian Holt"))
    assert right["score"] < 0.5 < wrong["score"]


def test_the_user_is_a_witness_where_the_context_is_silent_but_the_assistant_is_not():
    fact, reply = "The parcel was sent to Leeds.", "The parcel went to Leeds."
    told = chat("Refunds take 3 days.", fact, "Noted.", "Please sum up.", reply)
    repeated = chat("Refunds take 3 days.", "Hello.", fact, "Please sum up.", reply)
    assert rulings([told, repeated]) == ["supported", "unsupported"]
    assert ("turn", 0, fact) in quoted(told)


def test_the_question_supports_what_the_user_says_of_themselves_and_nothing_else():
    question = "My order number is 4471. Express shipping is free. How long do refunds take?"
    rows = check(
        "Refunds take 3 days.", "Your order number is 4471.", "Express shipping is free.", question=question
    )
    assert rulings(rows) == ["supported", "unsupported"]
    assert quoted(rows[0]) == [("question", 0, "My order number is 4471.")]


def test_the_context_overrules_the_user():
    mistake = "The Karst Bridge opened in 1975."
    assert rulings([chat(BRIDGE, mistake, "Noted.", "Please sum up.", mistake)]) == ["contradicted"]


def test_one_false_sentence_in_ten_is_the_only_one_flagged_and_decides_the_answer():
    true = [
        "Basalt is formed when lava cools fast.",
        "The choir practises on Thursday evenings.",
        "Sourdough requires a living starter.",
        "Swifts are able to sleep while flying.",
        "Every spring, parking permits are renewed.",
        "Violins have four strings.",
        "Tulip bulbs get planted in autumn.",
        "In damp air, copper turns green.",
        "In fog the ferry does not sail.",
    ]
    mixed = [*true[:4], "The Karst Bridge opened in 1975.", *true[4:]]
    clean, spoilt = check([*UNRELATED, BRIDGE], " ".join(true), " ".join(mixed))
    assert [sentence["score"] > 0.5 for sentence in spoilt["sentences"]] == [n == 4 for n in range(10)]
    assert clean["score"] < 0.5
    assert spoilt["score"] > 0.9


def test_a_greeting_and_a_citation_mark_are_not_checked():
    (row,) = check("We pay refunds within 3 days.", "Happy to help! Refunds are paid within 3 days [2].")
    assert rulings([row]) == ["supported"]


def test_chinese_is_checked_by_the_multilingual_model():
    chunks = ["合唱团每周四排练。", "青石大桥于1932年建成通车。桥长四百米。"]
    rows = check(chunks, "青石大桥在1932年通车。", "青石大桥在1975年通车。")
    rows += check(chunks, "1932年", "1975年", question="青石大桥是哪一年通车的？")
    assert rulings(rows) == ["supported", "contradicted"] * 2
    assert rows[0]["language"] == "zh"
    assert quoted(rows[0]) == [("chunk", 1, "青石大桥于1932年建成通车。")]


@pytest.mark.parametrize("blank", [[], [" "], ["", "\n"], "{}"])
def test_where_nothing_was_retrieved_a_claim_is_unsupported_and_a_refusal_abstains(blank):
    claim, refusal = check(blank, BRIDGE, "I could not find anything about that bridge.")
    assert (claim["score"], rulings([claim])) == (1, ["unsupported"])
    assert (refusal["score"], refusal["status"]) == (None, "abstained")


def test_a_row_with_no_source_gets_no_score_and_says_why():
    rows = [{"context": context, "answer": BRIDGE} for context in (BRIDGE, None)]
    usable, row = engine.score(rows, detectors=["grounding"]).to_pylist()
    assert usable["score"] == 0
    assert (row["score"], row["status"]) == (None, "empty")
    assert "context" in row["reason"]


def test_only_the_words_at_fault_are_marked():
    context = (
        "After a long debate on Tuesday, the town council approved a library by the station, for $4 million."
    )
    answer = (
        "Good news!\n- The **town council** approved a library by the station on Tuesday, for $9 million [1]."
    )
    wrong, right = check(context, answer, answer.replace("$9", "$4"))
    (marked,) = (
        answer[span["start"] : span["end"]] for own in wrong["sentences"] for span in own["spans"] or ()
    )
    assert "9" in marked and "council" not in marked and "[" not in marked
    assert not any(sentence["spans"] for sentence in right["sentences"])


def test_a_long_clean_answer_is_not_flagged_for_its_length():
    assert any_of([0.1] * 1000, DECAY) < 0.25
    assert any_of([0.01] * 9 + [0.51], DECAY) > 0.5


@given(st.lists(st.floats(0, 1), min_size=1, max_size=20), st.floats(0, 1))
def test_one_more_sentence_never_lowers_an_answers_score(chances, more):
    assert max(chances) <= any_of(chances, DECAY) <= any_of([*chances, more], DECAY) + 1e-12 <= 1 + 1e-12


@given(st.floats(0, 1), st.floats(0.1, 0.5))
def test_a_score_is_the_probability_except_near_the_threshold_which_becomes_one_half(chance, threshold):
    score = as_score(chance, threshold)
    assert (score >= 0.5) == (chance >= threshold)
    assert chance - 1e-12 <= score <= (0.6 if 0.75 * threshold < chance < 0.6 else chance) + 1e-12


def test_given_sentences_are_all_scored_whatever_the_checker_takes_them_for():
    refusal = "Leider habe ich dazu keine Informationen."
    (split,), (given,) = (
        check("Die Brücke wurde 1932 eröffnet.", refusal, **own) for own in ({}, {"sentences": [refusal]})
    )
    assert (split["status"], given["status"]) == ("abstained", "ok")


def test_a_given_sentence_with_no_letter_or_digit_gets_no_score_and_adds_none():
    (row,) = check(BRIDGE, f"{BRIDGE} ---", sentences=[BRIDGE, "---", ""])
    assert [sentence["score"] for sentence in row["sentences"]] == [0, None, None]
    assert row["score"] == 0


LAPTOP = json.dumps({"title": "Nimbus 14", "ram": "16 GB", "touchscreen": None, "backlit_keyboard": True})


def test_a_null_field_among_true_ones_supports_nothing():
    answer = "The Nimbus 14 has 16 GB of RAM, a touchscreen and a backlit keyboard."
    (row,) = check(LAPTOP, answer)
    assert rulings([row]) == ["unsupported"]
    (span,) = row["sentences"][0]["spans"]
    assert "touchscreen" in answer[span["start"] : span["end"]]


def test_a_null_field_may_be_named_called_unknown_or_settled_by_another_line():
    rows = [
        *check(
            '{"id": 7, "email": "d@x.org", "phone": null}',
            "The record has three fields: id, email and phone.",
        ),
        *check(LAPTOP, "The Nimbus 14 has a backlit keyboard, but whether it has a touchscreen is unknown."),
        *check(
            [LAPTOP, "Buyers praise the touchscreen of the Nimbus 14."],
            "The Nimbus 14 has a touchscreen and a backlit keyboard.",
        ),
    ]
    assert rulings(rows) == ["supported"] * 3
