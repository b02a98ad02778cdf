"""A text's language, from its script and its commonest words.

Statistical identifiers guess wildly at "Oslo" or "Ludwig van Beethoven". Here a text is English until it
shows otherwise, since the choice is only between an English model and a multilingual one.
"""

import re
from collections import Counter
from functools import lru_cache

_ENOUGH = 1000  # characters
_NOT_PROSE = re.compile(r"```.*?(?:```|$)|`[^`\n]+`|https?://\S+", re.DOTALL)
_LATIN_WORD = re.compile(r"[A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ][-A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ]*")
# Each script's best-known language. Han and kana match by the character, the others by the word.
_SCRIPT = re.compile(
    r"(?P<zh>[\u3400-\u9fff])|(?P<ja>[\u3041-\u30fa])|(?P<ko>[\uac00-\ud7af]+)|(?P<ru>[\u0400-\u04ff]+)"
    r"|(?P<el>[\u0386-\u03ce]{2,})|(?P<he>[\u0590-\u05ff]+)|(?P<ar>[\u0600-\u06ff]+)|(?P<hi>[\u0900-\u097f]+)"
    r"|(?P<th>[\u0e00-\u0e7f]{1,4})|(?P<und>[\u0530-\u058f\u0980-\u0dff\u0e80-\u139f\u1780-\u17ff]+)"
)
_COMMON_WORDS = {
    "en": "the of and to in is was are were a an it he she they that this for with on as by at from his her"
    " not be has have had i you we or which who but can will do no yes its their also",
    "de": "der die das und ist nicht ein eine einen von mit den dem im zu auf für wurde sind sich auch er"
    " sie es ich war hat aus bei nach wird liegt nein in an des zum zur vom beim um kein keine nur oder aber"
    " kann können muss haben werden gibt wir bis über sehr noch dass kostet beträgt",
    "fr": "le la les et est un une des du de en dans que qui pour pas sur au aux il elle je sont été était"
    " avec ce cette né née à a oui ne se nous vous mais très ont sans peut coûte",
    "es": "el la los las y es un una de del en que por con para fue su sus se al está son como más nació sí"
    " no a hay lo tiene tienen muy pero sin todos sobre desde hasta puede pueden cuesta",
    "pt": "o os as e é um uma de do da dos das em no na que por com para foi não são ao seu sua nasceu a se",
    "it": "il lo la gli le e è un una di del della dei che per con non sono nel nella da al stato nato si"
    " in a",
    "nl": "de het een en van niet dat op te zijn voor met werd ook hij zij ik aan uit is was in",
    "sv": "och är att det som en ett på av för med inte den till var har han hon jag i",
    "da": "og er at det som en et på af av for med ikke den til var har han hun jeg blev ble i",
    "pl": "w z na się nie jest że był była oraz przez od po roku jak są to i",
    "cs": "je v se na že byl byla jsou z ve pro jako roce není a",
    "ro": "și este în la cu din pe care fost un o nu sunt de a",
    "tr": "ve bir bu için ile olarak olan değil çok daha yılında de da en",
    "fi": "ja ei oli että hän se ovat vuonna myös joka mutta on",
    "id": "yang dan di adalah dari ini itu dengan untuk tidak pada ke dalam ia",
    "vi": "là của và có không được một trong người năm ở những",
}
_LANGUAGES_OF = {
    word: [language for language, words in _COMMON_WORDS.items() if word in words.split()]
    for word in " ".join(_COMMON_WORDS.values()).split()
}
_FOREIGN_WORDS = frozenset(word.encode() for word, own in _LANGUAGES_OF.items() if "en" not in own)
_ONLY_ENGLISH = [f" {word} " for word in ("the", "and", "that", "this", "with", "from", "are", "or", "it")]
_LETTERS_ONLY = bytes(byte if bytes([byte]).isalpha() else 32 for byte in range(256))
_ASCII_AND_SIGNS = re.compile(r"[\x00-\x7f\xa0\xa2-\xbe\xd7\xf7\u2000-\u2bff]*+")
_NAME_PARTICLE = re.compile(
    r"d[aeiou]|d[aeo]s|de[lnr]|della|l[aeo]s?|v[ao]n|e[lnt]|al|aux?|sur|und|zu|te|[eyàv]"
)


@lru_cache(64)  # the answers to one question and source are often neighbours
def _language_of(text: str) -> str:
    return "en" if _shows_no_other(text) else _by_votes(text)


def detect_language(text: str) -> str:
    """An ISO 639-1 code, or "und" for a language that is not English and has no entry here."""
    text = text[: 4 * _ENOUGH]
    text = (_NOT_PROSE.sub(" ", text) if "`" in text or "://" in text else text)[:_ENOUGH]
    return _language_of(text)


def _shows_no_other(text: str) -> bool:
    """A quick test that most English passes.

    To outvote English takes an accent, or more words that it lacks than words that it alone has.
    """
    if not (text.isascii() or _ASCII_AND_SIGNS.fullmatch(text)):
        return False
    words = text.encode().translate(_LETTERS_ONLY).split()
    foreign = len(_FOREIGN_WORDS.intersection(words)) + (bool(words) and words[0].lower() in _FOREIGN_WORDS)
    return not foreign or foreign <= sum(map(text.__contains__, _ONLY_ENGLISH))


def _by_votes(text: str) -> str:
    words = _LATIN_WORD.findall(text)
    if not text.isascii() and (language := _by_script(text, words)):
        return language
    if text.lstrip().startswith(("¿", "¡")):
        return "es"
    lower = [word for word in words if word.islower()]
    if all(map(_NAME_PARTICLE.fullmatch, lower)):
        return "en"
    counted = [
        word
        for word, following in zip(words, [*words[1:], ""], strict=True)
        if word in _LANGUAGES_OF and not (following.istitle() and _NAME_PARTICLE.fullmatch(word))
    ]
    if words[0].istitle():
        counted.append(words[0].lower())
    votes = Counter(language for word in set(counted) for language in _LANGUAGES_OF.get(word, ()))
    english = votes.pop("en", 0)
    accented = sum(not word.isascii() for word in lower)
    language = max(_COMMON_WORDS, key=votes.__getitem__)  # the first of equals, in every process
    count = votes[language]
    if count > english and count + bool(accented) >= 2 and count >= min(5, len(set(lower)) / 10):
        return language
    return "und" if english <= count and accented >= max(2, len(lower) / 5) else "en"


def _by_script(text: str, latin_words: list[str]) -> str | None:
    scripts = Counter(match.lastgroup for match in _SCRIPT.finditer(text))
    if not scripts:
        return None
    characters = scripts.pop("zh", 0) + scripts["ja"]
    east_asian = "ja" if scripts.pop("ja", 0) > characters / 10 else "zh"
    # Names and terms keep their Latin letters in any language, so capitalised words count for less.
    latin = sum(1 if word.islower() else 0.75 for word in latin_words)
    language, count = max([(east_asian, characters / 2), *scripts.items()], key=lambda entry: entry[1])
    return language if count > latin or (count > latin / 3 and "。" in text) else None
