import random
from math import log

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.text.matching import Lines, names_and_numbers, terms, words
from engine.text.remembered import Remembered


def test_words_are_lower_cased_with_whole_numbers_and_single_chinese_characters():
    assert words("Pi is 3.14, not 1,200. 他在Rome") == [
        "pi",
        "is",
        "3.14",
        "not",
        "1,200",
        "他",
        "在",
        "rome",
    ]


@pytest.mark.parametrize(
    ("one", "other"),
    [("She painted the walls", "painting a wall"), ("Zürich", "ZURICH"), ("1,200", "１２００"), ("3rd", "3")],
)
def test_spellings_of_one_thing_have_the_same_terms(one, other):
    assert terms(one) == terms(other) != frozenset()


def test_chinese_terms_are_pairs_of_characters_between_function_words():
    assert terms("他在北京大学的猫") == {"北京", "京大", "大学", "猫"}


def test_a_capital_at_the_start_makes_no_name():
    assert names_and_numbers("Later Ada left York in 1990.") == {"ada", "york", "1990"}


def test_a_rare_word_outweighs_two_common_ones():
    lines = Lines(["red fox", "red fox", "red fox", "otter"])
    common, rare = log(5 / 3.5), log(5 / 1.5)
    assert lines.overlap(terms("red fox otter"))[3] == pytest.approx(rare / (rare + 2 * common))


def test_a_cover_adds_only_lines_that_hold_something_new():
    lines = Lines(["Ada built bridges.", "Ada built bridges of iron.", "It rained.", "She died in Ely."])
    assert lines.cover(lines.weighed(terms("Ada built bridges and died in Ely.")), 4) == ([3, 0], 5)
    assert lines.cover(lines.weighed(terms("Snow fell.")), 4) == ([], 0)


@given(st.lists(st.text(max_size=20), max_size=5), st.text(max_size=20))
def test_overlap_is_a_share_and_names_are_terms(texts, claim):
    assert all(0 <= share <= 1 for share in Lines([*texts, claim]).overlap(terms(claim)))
    assert names_and_numbers(claim) <= terms(claim)


def test_lines_hold_the_terms_and_names_that_each_has_alone():
    draw = random.Random(0)
    parts = [
        *"   (.-'",
        "mill",
        "Mills",
        "The",
        "Ely",
        "Zürich",
        "1,200",
        "3rd",
        "北京的猫",
        "ﬁne",
        "\u0301",
        "²",
    ]
    for _ in range(500):
        texts = ["".join(draw.choices(parts, k=draw.randint(0, 8))) for _ in range(draw.randint(0, 4))]
        lines = Lines(texts)
        for term in terms(" ".join(texts + parts)):
            assert lines.holding(term) == [at for at, text in enumerate(texts) if term in terms(text)]
            named = lines.places[lines.is_name & (lines.numbers == lines.number(term))]
            assert set(named) == {at for at, text in enumerate(texts) if term in names_and_numbers(text)}


def test_what_is_remembered_stays_bounded(monkeypatch):
    monkeypatch.setattr("engine.text.remembered._MOST", 3)
    lengths = Remembered(len)
    assert [lengths["a" * size] for size in (1, 2, 3, 4, 1000)] == [1, 2, 3, 4, 1000]
    assert list(lengths) == ["aaaa"]
