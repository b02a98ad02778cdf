"""Where sentences end, and how their claims are worded."""

import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.text import boundaries
from engine.text.sentences import locate_sentences, split_answer, split_lines, visible_span
from tests.text.pieces import claims, kinds


@pytest.mark.parametrize(
    "marked",
    [
        "W. E. B. Du Bois, Ph.D., wrote approx. 20 books. ¦See Fig. 4.",
        "Dr. Okafor moved to St. Louis in Jan. 1990. ¦She lives at No. 12.",
        "She was a U.S. All-American in 1990.",
        "Each gets 75 g. ¦For six, that is 450 g. ¦So buy a bag.",
        "He served in the U.S. Army. ¦He left the U.S. ¦The war ended.",
        "It lacks vitamin C. ¦It has iron, zinc, etc. ¦The cooks like it.",
        "Acme Inc. sold 3.5 million units, e.g. The Widget. ¦Sales fell.",
        'She said "Stop." ¦"Why?" he asked. ¦Nobody knew.',
        "Yahoo! bought it. ¦Oklahoma! (1943) is a musical.",
        "No. ¦He died in 1950. ¦2001 was later.",
        "It runs on ASP.NET and System.Console, see example.org. ¦It is free.",
        "It opened in 1901.¦The roof fell.",
        "It opened in 1901.[3] ¦It closed. [4][5] ¦It burned.",
        "She scored 30 pts. in the final. ¦it was late. ¦she left.",
        "Steps: 1. Mix it. ¦2. Bake it.",
        "the mayor resigned . ¦she was 61 .",
        "It waited... and waited. ¦It left.",
        "He was 9. ¦November came. ¦I am 12. ¦August is hot.",
        "面积为3.14平方公里。¦她说：“很好。”¦真的吗？¦是的！",
        "《你好吗？》是一首歌。¦它很短.¦它很老。",
    ],
)
def test_sentences_end_where_a_reader_ends_them(marked):
    expected = [text.strip() for text in marked.split("¦")]
    assert [piece.text for piece in split_answer(marked.replace("¦", ""))] == expected


@pytest.mark.parametrize(
    "marked",
    [
        "Am 3. August wird die Brücke eröffnet. ¦Sie bleibt bis zum 4. Februar gesperrt.",
        "Im 19. Jahrhundert gab es z. B. Die Gartenlaube, bzw. Kalender. ¦Das kostete ca. 3 Mio. Mark.",
        "Sie feiert ihren 80. Geburtstag in der Hauptstr. 5. ¦Gäste zahlen 20. ¦Kinder zahlen nichts.",
        "Die Messe ist vom 3. bis 5. April geöffnet. ¦Montag, 9. November 2020 ist frei.",
        "1. Mai ist ein Feiertag. ¦3. Oktober auch.",
        "Friedrich II. von Preußen starb am 17. 8. 1786 in Potsdam.",
        "Hun blev født den 9. november i Odense. ¦Hun skrev bl.a. Vinter.",
        "Karel IV. se narodil 14. května v Praze. ¦Byl to tzv. Otec vlasti.",
        "Hän syntyi 9. marraskuuta Turussa. ¦Hän oli kirjailija.",
        "He was 9. ¦November came.",
        "図書館は1987年に開館した。¦休館日は水曜日です",
        "یہ ایک کتاب ہے۔ ¦وہ نئی ہے",
        "ห้องสมุดเปิดให้บริการทุกวันจันทร์ ¦ร้านกาแฟปิดทำการในวันอาทิตย์",
    ],
)
def test_ordinals_and_stops_of_other_languages_in_answers_and_sources(marked):
    text, expected = marked.replace("¦", ""), [text.strip() for text in marked.split("¦")]
    assert claims(text) == expected
    assert split_lines(text) == expected


@pytest.mark.parametrize(
    "mark",
    [
        *("(passage 2)", "(Passages 1 and 3)", "[Source 2]", "(Doc 1)", "(Quelle 2)", "（来源1）"),
        *("(as stated in Passage 1, steps 2-4)", "[doc_3][doc_4]", "(Source: Document 2; Document 3)"),
    ],
)
def test_a_citation_mark_is_not_checked(mark):
    for answer in (f"It dries fast {mark}.", f"It dries fast. {mark}", f"It dries fast.\n{mark}"):
        assert claims(answer) == ["It dries fast."]


@pytest.mark.parametrize(
    "answer",
    ["According to Section 2, staff get 24 days.", "Bake it (or fry it, as in passage 2).", "Passage 2"],
)
def test_an_attribution_in_the_sentence_is_checked(answer):
    assert claims(answer) == [answer]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (
            "Life:\n1. Born 1931.\n2) Died 1999.\n- painter\n• mayor",
            ["Born 1931.", "Died 1999.", "painter", "mayor"],
        ),
        (
            "## Life\n\n**Youth**\nShe **sailed** _alone_.\n\n---\n> It sank.",
            ["She sailed alone.", "It sank."],
        ),
        ("生平：\n1、生于南京\n2.卒于上海", ["生于南京", "卒于上海"]),
        ("Her films include:\n- Alien\n- Avatar", ["Her films include: Alien", "Her films include: Avatar"]),
        ("The capital of Peru is:\n\nLima\n\nIt is dry.", ["The capital of Peru is: Lima", "It is dry."]),
        ("Curie won two prizes:\n- physics", ["Curie won two prizes:", "physics"]),
        ("Sure, here are some of the facts you wanted:\n- It is red.", ["It is red."]),
        (
            "| City | Size |\n|:--|--:|\n| Lima | **10** m |\n| Cusco | |",
            ["City: Lima; Size: 10 m", "City: Cusco"],
        ),
        ("It adds.\n```py\nx = 1. Y\n\n# Two.\n```\nIt is short.", ["It adds.", "It is short."]),
        ("It adds.\n````\n```\nInner. Text.\n```\n````", ["It adds."]),
        ("It adds.\n~~~\nnever closed. Still code", ["It adds."]),
        ("def add(a, b):\n    return a + b\nIt adds.", ["It adds."]),
        ("Glad to help! Parcels take 5 days [1, 2].", ["Parcels take 5 days."]),
        (
            "See [the map](https://example.org/a_(b))[^1] and `ls -l`【4:0†source】.",
            ["See the map and ls -l."],
        ),
        ("The list is [1, 2], a[0] is 2*3*4, and 2**3 is my_var_name.",) * 2,
        ("Did you know that Lima is in Peru? Have you been there?", ["Lima is in Peru."]),
        (
            "The river rises in the hills north of the old town and\r\nreaches the sea at Hull.",
            ["The river rises in the hills north of the old town and reaches the sea at Hull."],
        ),
    ],
)
def test_claims_are_worded_without_layout(answer, expected):
    assert claims(answer) == ([expected] if isinstance(expected, str) else expected)


def test_a_number_starts_no_list_on_its_own():
    assert "42" in " ".join(claims("42. That is the sum."))


@pytest.mark.parametrize(
    "answer",
    ["Cusco? No.</think>Lima.", "<think>\nCusco?\n```\n</think>\n\nLima.\n", "Lima. <thinking>Or not"],
)
def test_reasoning_is_left_out(answer):
    assert claims(answer) == ["Lima."]
    assert answer[slice(*visible_span(answer))] == "Lima."


@pytest.mark.parametrize("answer", ["It wraps them in <think> tags.", "It ends with `</think>` each time."])
def test_a_tag_that_is_spoken_of_hides_nothing(answer):
    assert kinds(answer) == ["claim"]
    assert visible_span(answer) == (0, len(answer))


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("It rose. It fell in", ["claim", "unfinished"]),
        ("它升起。它落", ["claim", "unfinished"]),
        ("1. It rose.\n2.", ["claim", "unfinished"]),
        ("It rose. It fell.", ["claim", "claim"]),
        ("- poet\n- judge\n", ["claim", "claim"]),
        ("It rose in 1950 and", ["claim"]),
    ],
)
def test_a_cut_off_answer_loses_only_its_broken_end(answer, expected):
    assert kinds(answer, cut_off=True) == expected
    assert "unfinished" not in kinds(answer)


def test_given_sentences_are_found_in_order_and_kept_as_they_are():
    found = locate_sentences("Yes. Hi! Yes.", ["Yes.", "Elsewhere.", "Yes.", "Hi!"])
    assert [(piece.start, piece.end) for piece in found] == [(0, 4), (None, None), (9, 13), (5, 8)]
    assert all(piece.kind == "claim" and piece.claim == piece.text for piece in found)


@pytest.mark.parametrize(
    "marked",
    [
        "It began in the 12th century.¦Ludlow is in the UK.¦It has a castle (ruined).¦Tours run daily.",
        "Emma is by Jane Austen¦Jane Austen wrote it in 1815¦Paul McCartney owns a PlayStation at home",
        "`` We won , '' said Mr. Li . ¦`` It was close . '' ¦he paid $ 2.6 million .",
        "first line\n¦second line\r\n\n¦第一句。¦第二句",
    ],
)
def test_evidence_is_parted_even_where_it_runs_together(marked):
    assert split_lines(marked.replace("¦", "")) == [text.strip() for text in marked.split("¦")]


PARTS = [
    *("Lima", "rain", "The", "Dr", "1950", "7", "I can't say", "Thanks", "北京", "is", "McCoy", "\ud800"),
    *(" ", " ", " ", "\n", "\n\n", "\r\n", "\u2028", ".", ". ", "。", "?", "!", ":", '"', "(", ")", "[2]"),
    *("- ", "1. ", "# ", "**", "`", "```", "|", "|-|", "<think>", "</think>", "> ", ";", "="),
]
TEXTS = st.lists(st.sampled_from(PARTS), max_size=25).map("".join) | st.text(max_size=60)
QUICK = settings(max_examples=400, derandomize=True, deadline=None)
LIST_MARKER = re.compile(r"(?:\d+|[a-h一二三四五六七八九十])[.)、．）]|\[[xX]\]")


@QUICK
@given(TEXTS, st.booleans())
def test_pieces_are_ordered_slices_that_lose_no_word(answer, cut_off):
    position, between = 0, ""
    for piece in split_answer(answer, cut_off=cut_off):
        assert answer[piece.start : piece.end] == piece.text == piece.text.strip() != ""
        assert piece.start >= position
        assert bool(piece.claim) == (piece.kind == "claim")
        between += answer[position : piece.start] + " "
        position = piece.end
    assert not re.search(r"[^\W_]", LIST_MARKER.sub("", between + answer[position:]))


@QUICK
@given(TEXTS)
def test_a_final_newline_changes_nothing(answer):
    assert split_answer(answer + "\n") == split_answer(answer)
    assert visible_span(answer + "\n") == visible_span(answer)


@QUICK
@given(TEXTS)
def test_evidence_loses_only_white_space(text):
    lines = split_lines(text)
    assert "".join("".join(lines).split()) == "".join(text.split())
    assert all(line and line in text for line in lines)


def test_a_text_beyond_spacys_length_limit_is_split():
    sentence = "It " + "goes on and " * 100 + "ends."
    assert split_lines(f"{sentence} " * 1000) == [sentence] * 1000


def test_spacys_vocabulary_is_bounded(monkeypatch):
    monkeypatch.setattr(boundaries, "_MOST_VOCABULARY", 2000)
    assert len(split_answer(" ".join(f"Ada is word#{number}x." for number in range(2500)))) == 2500
    assert len(boundaries._english().vocab) < 2010


def test_a_single_sentence_does_not_load_spacy():
    code = "import sys, engine.text.sentences as s; s.split_answer('Hm.'); exit('spacy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
