import spacy

from engine.text.boundaries import _spacy_ends


def test_the_stops_that_spacy_is_not_asked_about_are_ruled_as_it_would():
    english = spacy.blank("en")
    english.add_pipe("sentencizer")
    words = ["mill", "1932", "NATO", "5km", "DC", "R&B", "1980s", "2006–07", "13.7", "Fáil", "x"]
    words += [*(word.removesuffix(".") for word in english.tokenizer.rules)]
    for word in (
        shape.format(word) for word in words for shape in ("{}", "pre-{}", "({})", "é{}", "1.2{}", "A&{}")
    ):
        assert _spacy_ends(word) == bool(english(f"{word}. Next")[-1].is_sent_start), word
