import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.text.windows import Source, window_text


def source(*chunks):
    return Source(dict(enumerate(chunks)), "chunk")


def lines(chunk):
    return [line.text for line in source(chunk).lines]


def test_the_narrow_window_joins_lines_from_several_chunks_and_the_wide_one_adds_neighbours():
    found = source("Tea is served. Ferro founded Veltra.", "Snow fell.", "Veltra makes bicycles.")
    narrow, wide = found.windows("Ferro makes bicycles.")
    assert {(line.index, line.text) for line in narrow} == {
        (0, "Ferro founded Veltra."),
        (2, "Veltra makes bicycles."),
    }
    assert {line.text for line in set(wide) - set(narrow)} == {"Tea is served."}


def test_a_line_that_opens_with_a_pronoun_brings_the_line_it_refers_to():
    narrow, _ = source("Snow fell. Ferro was a smith. She died in Porto.").windows("died in Porto")
    assert window_text(narrow) == "Ferro was a smith. She died in Porto."


def test_a_pronoun_never_refers_to_another_chunk():
    narrow, _ = source("Ferro was a smith.", "She died in Porto.").windows("died in Porto")
    assert window_text(narrow) == "She died in Porto."


NAMES = Source(
    {0: "Ada left BBC news for The Mill in Ely. It is a mill on road D.", 1: "Our Gift Cards"}, "chunk"
)


@pytest.mark.parametrize(
    ("claim", "read"),
    [
        ("ada left the bbc for ely.", "ada left the BBC for Ely."),  # a line's first word shows no name
        ("The mill is in ely.", "The mill is in Ely."),  # the source also has "mill"; "The" is no name
        ("He'd buy gift cards.", "He'd buy gift cards."),  # nor is a letter, or a word of a heading
    ],
)
def test_a_claim_in_lower_case_takes_the_capitals_of_the_sources_names(claim, read):
    assert NAMES.with_capitals(claim) == read


@pytest.mark.parametrize(
    ("sentences", "lowered"),
    [
        (["She left the bbc.", "'Now ely is home.'"], True),
        (["She left the bbc."], False),
        (["She left the bbc for ely.", "Later Ada came back."], False),
    ],
)
def test_it_takes_two_names_and_no_capital_to_show_an_answer_in_lower_case(sentences, lowered):
    assert NAMES.is_lowered_in(sentences) == lowered


@given(st.text("abAB .", max_size=30), st.text("abAB .", max_size=30))
def test_capitals_change_nothing_else_in_a_claim(text, claim):
    assert Source({0: text}, "chunk").with_capitals(claim).lower() == claim.lower()


def test_nested_json_keeps_each_value_with_the_records_that_own_it():
    items = '[{"qty": 2, "name": "lamp", "price": 19.50}]'
    order = '{"orderId": "007", "paid": true, "note": null, "items": ' + items + "}"
    assert lines(order) == [
        "order Id: 007; paid: yes; note: unknown",
        "order Id: 007; items; name: lamp; qty: 2; price: 19.50",
    ]


def test_prose_inside_json_is_split_into_sentences():
    review = "The rooms were clean and quiet. " * 6 + "Breakfast was cold."
    assert (
        lines(json.dumps({"name": "Inn", "review": review}))[-1] == "name: Inn; review: Breakfast was cold."
    )


@pytest.mark.parametrize("text", ["1969", "[1] Smith wrote it", '{"torn": "recor'])
def test_text_that_only_looks_like_a_record_stays_text(text):
    assert lines(text) == [text]


def test_json_nested_too_deeply_is_read_as_text():
    assert "deep" in source("[" * 5000 + '"deep"' + "]" * 5000).terms


def test_a_table_row_is_read_with_its_header():
    assert lines("| Plan | Price |\n|---|---|\n| Pro | $12 |")[-1] == "Plan: Pro; Price: $12"


@pytest.mark.parametrize("filler", ["and so on ", "等等等"])
def test_a_line_with_no_stop_is_split_and_its_end_is_found(filler):
    narrow, wide = source(filler * 2000 + " the bridge opened in 1932").windows("bridge 1932")
    assert "1932" in window_text(narrow)
    assert len(window_text(wide).encode()) < 1000


@pytest.mark.parametrize(
    ("line", "sentence", "same"),
    [
        ("The  mill ( rebuilt ) is `` Grade II '' .", 'the mill (rebuilt) is "grade ii".', True),
        ("It fell to -5 degrees.", "It fell to 5 degrees.", False),
        ("The fee is $9.", "The fee is €9.", False),
        ("The mill is open?", "The mill is open.", False),
        ("Nobody says the mill is open.", "The mill is open.", False),
    ],
)
def test_a_sentence_is_a_line_only_if_nothing_but_its_spelling_differs(line, sentence, same):
    assert (source(line).line_that_is(sentence) is not None) == same


WORDS = st.sampled_from(["mill", "river", "Ferro", "1932", "opened", "the", "She", "stone"])
LINE = st.lists(WORDS, min_size=1, max_size=6).map(" ".join)
CHUNK = st.lists(LINE, min_size=1, max_size=3).map("\n\n".join)


@given(st.lists(CHUNK, min_size=1, max_size=6), LINE, st.randoms())
def test_windows_do_not_depend_on_the_order_of_the_chunks(chunks, claim, random):
    shuffled = random.sample(chunks, len(chunks))
    before, after = (source(*order).windows(claim) for order in (chunks, shuffled))
    assert list(map(window_text, before)) == list(map(window_text, after))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 999) | LINE,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["name", "a", "b"]), inner),
)


def leaves(value):
    if isinstance(value, dict | list):
        return [
            leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in leaves(item)
        ]
    return [] if value is None or isinstance(value, bool) else [str(value)]


@given(JSON)
def test_no_value_of_a_record_is_lost(value):
    text = " ".join(lines(json.dumps({"record": value})))
    assert all(leaf in text for leaf in leaves(value))


def test_the_wide_window_leaves_out_a_pronoun_whose_subject_does_not_fit():
    holt = f"Holt was {'very ' * 116}old. He was a smith{' and so on' * 10}."
    _, wide = source("Ferro was a smith.", holt).windows("a smith")
    assert window_text(wide) == "Ferro was a smith."
