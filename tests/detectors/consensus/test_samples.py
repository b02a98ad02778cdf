import random
from math import log
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.detectors.consensus.samples import Samples
from engine.text.matching import names_and_numbers, terms


def samples(*texts, question=None):
    return Samples(dict(enumerate(texts)), question)


def test_agreement_is_the_chance_that_a_name_recurs_in_another_sample():
    # York recurs in one of two other samples, twice; 1990 and Bath in none.
    found = samples("She left York.", "She left York in 1990.", "She left Bath.").agreement
    assert found == pytest.approx((2 * (1 / 2 + 1 / 4 + 0) / 3 + 0.4) / 3)  # and one imagined sample, at 0.4


@pytest.mark.parametrize(
    ("year", "expected"), [(1990, 1 - log(5) / log(7)), (1991, 1 - log(3) / log(7)), (1992, 1)]
)
def test_the_rarest_name_or_number_sets_unrepeated(year, expected):
    found = samples("She left York in 1990.", "She left York in 1990.", "She left York in 1991.")
    assert found.match(f"She left York in {year}.", 3).unrepeated == pytest.approx(expected)


def test_a_name_that_the_question_gave_need_not_be_repeated():
    found = samples("She painted ships.", "She painted ships.", question="What did Ada Moss paint?")
    assert found.match("Ada Moss painted ships.", 3).unrepeated == 0


def test_lines_of_several_samples_are_joined_only_if_they_hold_the_whole_claim():
    found = samples("It rained. Ada is a chemist.", "Ada lives in Ely.")
    assert {quote.index for quote in found.match("Ada is a chemist in Ely.", 3).best.quotes} == {0, 1}
    assert found.match("Ada is a chemist in Rome.", 3).best.text == "Ada is a chemist."


def test_samples_that_share_only_a_name_are_silent():
    found = samples("Ada Moss studied in Rome.", *["Ada Moss was born in Ely."] * 5)
    match = found.match("Ada Moss studied in Rome.", 3)
    assert (match.speakers, [voice.text for voice in match.voices]) == (1, ["Ada Moss studied in Rome."])


def test_voices_spread_over_the_samples_that_speak_of_the_claim():
    places = ["Rome"] * 3 + ["Ely"] * 9
    match = samples(*(f"She was born in {place}." for place in places)).match("She was born in Rome.", 2)
    assert [voice.text for voice in match.voices] == ["She was born in Rome.", "She was born in Ely."]


@pytest.mark.parametrize(
    ("claim", "opens_answer", "is_reply"),
    [
        ("Refunds take 3 days.", True, False),
        ("Both engines failed.", True, False),
        ("Prices vary.", False, False),
        ("退款需三天。", False, False),
        ("Yes.", True, True),
        ("Ada Moss.", True, True),
        ("Store credit", False, True),
    ],
)
def test_only_a_bare_reply_is_read_after_the_question(claim, opens_answer, is_reply):
    found = samples(*["Send us a photo. Refunds take 3 days."] * 2, question="What now?")
    assert found.match(claim, 3, opens_answer=opens_answer).claim == "What now? " * is_reply + claim


def test_among_bare_replies_a_full_stop_makes_no_sentence():
    assert (
        samples("Five days.", "A week.", question="When?").match("Three days.", 3).claim
        == "When? Three days."
    )


TEXT = st.text("Aab 1。是猫?\n", min_size=1, max_size=16).filter(str.strip)


@given(st.lists(TEXT, min_size=1, max_size=4), TEXT, st.none() | TEXT)
def test_any_text_gives_shares_and_quotes_that_are_in_their_samples(texts, claim, question):
    found = samples(*texts, question=question)
    match = found.match(claim, 3)
    assert all(0 <= share <= 1 for share in (found.agreement, match.unmatched, match.unrepeated))
    assert all(
        quote.text in texts[quote.index] for one in (match.best, *match.voices) for quote in one.quotes
    )


def test_agreement_and_rarity_are_what_plain_sets_give():
    draw = random.Random(0)
    for _ in range(200):
        question, *texts = (
            " ".join(
                draw.choices(["Ely", "ely", "Rome", "1932", "mill", "the", "Ada"], k=8)[: draw.randint(1, 8)]
            )
            for _ in range(draw.randint(2, 6))
        )
        texts = [f"{text}\nIt is so" for text in texts]
        question, held = draw.choice([question, None]), list(map(terms, texts))
        asked = terms(question or "")
        named = (names_and_numbers(text.partition("\n")[0]) - asked for text in texts)
        details = [names or own - asked for names, own in zip(named, held, strict=True)]
        others = [sum(len(own & other) for other in held) / len(own) - 1 for own in details if own]
        match = Samples(dict(enumerate(texts)), question).match("It lies in Rome.", 2, opens_answer=False)
        assert match.agreement == pytest.approx((fmean(others) + 0.4) / len(texts) if others else 0.4)
        rarity = 1 - log(2 * sum("rom" in own for own in held) + 1, 2 * len(texts) + 1)
        assert match.unrepeated == pytest.approx(0 if "rom" in asked else rarity)
