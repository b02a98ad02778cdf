"""Text to token ids, each text on its own, so that a pair is put together without tokenising again."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Regex, Tokenizer, pre_tokenizers

from engine.models.nli.card import Card
from engine.models.nli.lexicon import Lexicon


class Encoded(NamedTuple):
    ids: np.ndarray
    second: int  # where the second segment starts, for models with token types
    premise: slice = slice(0, 0)
    claim: slice = slice(0, 0)
    offsets: Any = None  # [tokens of the claim, 2], in its text, if its states are to be read


class PairTokenizer:
    def __init__(self, card: Card) -> None:
        self._format = card.format
        self._tokenizer, self._lexicon = _parsed(_definition(card))
        example = self._tokenizer.encode("a", "a")
        ids, segments = np.array(example.ids, dtype=np.int64), example.sequence_ids
        first, second = ([i for i, segment in enumerate(segments) if segment == n] for n in (0, 1))
        self._start = ids[: first[0]]
        self._middle = ids[first[-1] + 1 : second[0]]
        self._end = ids[second[-1] + 1 :]
        self._claim_template = "{}"
        if card.format.prompt:
            before, self._claim_template, after = card.format.prompt
            fixed = self.encode([before, after])
            self._middle, self._end = fixed[before], np.concatenate([fixed[after], self._end])
        self.room = card.max_length - len(self._start) - len(self._middle) - len(self._end)

    def encode(self, texts: Iterable[str]) -> dict[str, np.ndarray]:
        found: dict[str, Any] = {text: self._look_up(text) for text in dict.fromkeys(texts)}
        if rest := [text for text, ids in found.items() if ids is None]:
            whole = [text.encode(errors="replace").decode() for text in rest]  # half an emoji would raise
            encodings = self._tokenizer.encode_batch_fast(whole, add_special_tokens=False)
            found |= {text: np.array(e.ids, dtype=np.int64) for text, e in zip(rest, encodings, strict=True)}
        return found

    def with_offsets(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """The ids, and each token's start and end in the text."""
        if self._lexicon is not None and (ids := self._lexicon.ids(text)) is not None:
            return ids, self._lexicon.offsets(ids)
        encoding = self._tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False)
        return np.array(encoding.ids, np.int64), np.array(encoding.offsets, np.int64).reshape(-1, 2)

    def _look_up(self, text: str) -> np.ndarray | None:
        return None if self._lexicon is None else self._lexicon.ids(text)

    def as_claim(self, text: str) -> str:
        return self._claim_template.format(text)

    def join(self, premise: np.ndarray, claim: np.ndarray, offsets: np.ndarray | None = None) -> Encoded:
        first, second = (claim, premise) if self._format.claim_first else (premise, claim)
        ids = np.concatenate([self._start, first, self._middle, second, self._end])
        end = len(ids) - len(self._end)
        places = slice(len(self._start), len(self._start) + len(first)), slice(end - len(second), end)
        of_premise, of_claim = places[::-1] if self._format.claim_first else places
        return Encoded(ids, end - len(second), of_premise, of_claim, offsets)


def _definition(card: Card) -> bytes:
    if (card.folder / "tokenizer.json").is_file():
        return (card.folder / "tokenizer.json").read_bytes()
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(card.folder).backend_tokenizer.to_str().encode()


@lru_cache(4)
def _parsed(definition: bytes) -> tuple[Tokenizer, Lexicon | None]:
    """Once for the models that share it, as a base model and its large one do."""
    tokenizer = Tokenizer.from_buffer(definition)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    lexicon = Lexicon.of(tokenizer)
    _keep_marks_as_text(tokenizer)
    return tokenizer, lexicon


def _keep_marks_as_text(tokenizer: Tokenizer) -> None:
    # "[SEP]" in a text stays text. The flag is not enough: a SentencePiece vocabulary also holds it as an
    # ordinary piece, so it is broken after its first character.
    tokenizer.encode_special_tokens = True
    marks = [token.content for token in tokenizer.get_added_tokens_decoder().values() if token.special]
    if marks:
        pattern = "|".join(f"{re.escape(mark[0])}(?={re.escape(mark[1:])})" for mark in marks)
        steps = [tokenizer.pre_tokenizer, pre_tokenizers.Split(Regex(pattern), "merged_with_previous")]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([step for step in steps if step is not None])
