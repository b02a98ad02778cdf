import random

import pytest

from engine.text.language import _COMMON_WORDS, _by_votes, _shows_no_other, detect_language


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "42",
            "Lima",
            "No.",
            "π",
            "Ludwig van Beethoven",
            "Miguel de la Madrid",
            "São Paulo",
            "a non-stop",
        ),
        "Chris is American, van Gogh is Dutch.",
        "Guangzhou (广州) is a port in the south.",
        "He ran a café and wrote his résumé there.",
        "pear, plum, fig, lime, melon, grape, peach, mango, olive",
        "It prints a greeting.\n```\nprint('你好，世界，早上好，欢迎光临')\n```",
    ],
)
def test_short_answers_and_names_are_english(text):
    assert detect_language(text) == "en"


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("zh", "面积为3.14平方公里。"),
        ("zh", "是"),
        ("zh", "Visual Studio Code 由微软开发。"),
        ("ja", "東京は日本の首都です。"),
        ("ko", "서울은 한국의 수도입니다."),
        ("ru", "Москва"),
        ("ar", "القاهرة هي عاصمة مصر"),
        ("de", "Berlin ist die Hauptstadt von Deutschland."),
        ("fr", "Paris est la capitale de la France."),
        ("es", "La capital de Perú es Lima."),
        ("es", "Los niños nadan gratis los domingos."),
        ("es", "No hay piscina."),
        ("es", "¿Pagan?"),
        ("de", "Der Eintritt kostet 5 Euro."),
        ("de", "Wir haben geschlossen."),
        ("ja", "図書館の休館日は水曜日です"),
        ("it", "Roma è la capitale d'Italia."),
        ("pt", "Lisboa é uma cidade em Portugal."),
        ("nl", "Amsterdam is de hoofdstad van het land."),
        ("pl", "Warszawa jest stolicą Polski."),
        ("und", "Budapest Magyarország fővárosa és legnépesebb városa."),
    ],
)
def test_other_languages_are_named(language, text):
    assert detect_language(text) == language


def test_the_quick_test_for_english_never_changes_a_result():
    draw, quick = random.Random(0), 0
    english, common = _COMMON_WORDS["en"].split(), " ".join(_COMMON_WORDS.values()).split()
    others = ["Lima", "café", "résumé", "广州", "Москва", "7", "well-known"]
    joints = [" "] * 12 + ["-", "’", " — ", "\xa0", "\n", ". ", "¿", "¡", "°", "×", "µ", "€"]
    for _ in range(5000):
        words = [
            draw.choice(draw.choice([english] * 4 + [common, others])) for _ in range(draw.randint(0, 6))
        ]
        text = "".join(draw.choice(joints) + draw.choice([word, word, word.title()]) for word in words)
        if _shows_no_other(text):
            quick += 1
            assert _by_votes(text) == "en", text
    assert 1000 < quick < 4000


def test_a_tie_goes_to_the_language_that_is_listed_first_whatever_the_order_of_a_set():
    for language, words in list(_COMMON_WORDS.items())[1:6]:
        others = " ".join(own for name, own in _COMMON_WORDS.items() if name != language).split()
        own = [word for word in words.split() if word not in others][:2]
        assert detect_language(" ".join(["xx", "yang", "adalah", *own])) == language
