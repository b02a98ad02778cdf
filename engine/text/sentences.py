"""An answer's sentences, with their offsets and what each is; the lines of a piece of evidence."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from engine.records import Sentence, Status
from engine.text.boundaries import DATE, Span, sentence_spans, trim
from engine.text.headings import (
    announces_text,
    is_bare_answer,
    is_completed_by,
    is_title,
    lead_in_end,
    only_announces,
)
from engine.text.kinds import as_statement, kind_of, may_answer
from engine.text.markdown import Block, blocks, is_citation, is_one_plain_line, plain

VERSION = 2  # raise it when an answer's pieces would change; a resumed run then redoes the rows whose do

_REASONING_TAG = re.compile(r"""<(?<![`"']<)(/?)(?:think|thinking|reasoning)>""", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")
_FINISHED = re.compile(r"""[.!?。！？|।॥؟۔։።။។]["'”’」』）)\]*_]*(?: ?\[\d+\])*$""")
_ITEM_NUMBER = re.compile(r"\d{1,2}\. (?=\S)")
_LONGEST_LEAD_IN = 300  # characters; each of its items repeats it
_GLUED = re.compile(r"[A-Z](?<=[a-z0-9)].)(?=[a-z])")


def split_answer(answer: str, *, cut_off: bool = False) -> tuple[Sentence, ...]:
    """All pieces of an answer, in order. `cut_off` says that generation stopped at the token limit."""
    pieces = list(_sentences(answer, 0) if is_one_plain_line(answer) else _laid_out(answer))
    if any(piece.kind == "excuse" for piece in pieces):
        kind = "refusal" if any(piece.kind == "refusal" for piece in pieces) else "claim"
        pieces = [replace(piece, kind=kind) if piece.kind == "excuse" else piece for piece in pieces]
    if cut_off and pieces and _is_broken(answer, pieces[-1]):
        pieces[-1] = replace(pieces[-1], kind="unfinished")
    if (place := _bare_answer(pieces)) is not None:
        pieces[place] = replace(pieces[place], kind="claim")
    kinds = [piece.kind for piece in pieces if piece.kind != "reasoning"]
    if {"claim", "refusal", "code"}.isdisjoint(kinds):
        pieces = [replace(p, kind="claim") if _stands_in(p, alone=len(kinds) == 1) else p for p in pieces]
    return tuple([piece if piece.kind == "claim" else replace(piece, claim="") for piece in pieces])


def locate_sentences(answer: str, given: Sequence[str]) -> tuple[Sentence, ...]:
    """Given sentences as claims, unchanged, with offsets where the answer holds them."""
    located, position = [], 0
    for text in given:
        start = answer.find(text, position)
        if start < 0:
            start = answer.find(text)
        if start < 0:
            located.append(Sentence(text, None, None, text))
        else:
            position = start + len(text)
            located.append(Sentence(text, start, position, text))
    return tuple(located)


def split_lines(text: str) -> list[str]:
    """A sample or a chunk as sentences. Each is a substring, and only white space is dropped."""
    lines = [
        line[start:end]
        for line in text.splitlines()
        for start, end in sentence_spans(line, run_together=True)
    ]
    if lines and lines[-1][-1].isalnum() and _GLUED.search(text):
        words = set(_WORD.findall(text))
        return [fact for line in lines for fact in _unglue(line, words)]
    return lines


def visible_span(answer: str) -> Span:
    """The answer without outer white space, and without reasoning blocks before or after it."""
    visible = [(start, end) for start, end, is_reasoning in _regions(answer) if not is_reasoning]
    return (visible[0][0], visible[-1][1]) if visible else (0, 0)


def nothing_to_check(pieces: Sequence[Sentence]) -> tuple[Status, str] | None:
    """The status of an answer with no claim and the reason for it; None if there is a claim."""
    kinds = {piece.kind for piece in pieces}
    if "claim" in kinds:
        return None
    if "refusal" in kinds:
        return Status.ABSTAINED, "The answer declines to answer, and claims nothing."
    if "code" in kinds:
        return Status.EMPTY, "The answer is only code, which is not checked as prose."
    if kinds == {"reasoning"}:
        return Status.EMPTY, "The answer is only a reasoning block."
    if kinds:
        return Status.EMPTY, "The answer only greets or asks, or has no words."
    return Status.EMPTY, "The answer is empty."


def _regions(answer: str) -> list[tuple[int, int, bool]]:
    """Start, end and whether it is reasoning, for each stretch of the answer that is not blank."""
    regions, start, inside = [], 0, False
    for tag in _REASONING_TAG.finditer(answer):
        if tag[1] and (inside or start == 0):  # a chat template may have written the opening tag
            regions.append((start, tag.end(), True))
            start, inside = tag.end(), False
        elif not tag[1] and not inside and not _in_sentence(answer, tag.start()):
            regions.append((start, tag.start(), False))
            start, inside = tag.start(), True
    regions.append((start, len(answer), inside))
    trimmed = ((*trim(answer, start, end), is_reasoning) for start, end, is_reasoning in regions)
    return [region for region in trimmed if region[0] < region[1]]


def _in_sentence(answer: str, position: int) -> bool:
    """Whether a tag is spoken of, as in "wraps it in <think> tags"."""
    return answer[position - 1 : position] == " " and answer[position - 2 : position - 1].isalpha()


def _laid_out(answer: str) -> Iterator[Sentence]:
    for start, end, is_reasoning in _regions(answer):
        if is_reasoning:
            yield Sentence(answer[start:end], start, end, "", "reasoning")
        else:
            yield from _visible_pieces(answer, start, end)


def _visible_pieces(answer: str, start: int, end: int) -> Iterator[Sentence]:
    """The pieces between reasoning blocks, each still with its wording."""
    layout = [(block, answer[block.start : block.end]) for block in blocks(answer, start, end)]
    layout = [(block, text) for block, text in layout if block.form == "code" or not _is_blank(text)]
    lead_in, lead_form = "", ""
    for place, (block, text) in enumerate(layout, 1):
        following, next_text = layout[place] if place < len(layout) else (None, "")
        if block.form != lead_form:
            lead_in = ""
        if block.form == "code":
            yield Sentence(text, block.start, block.end, "", "code")
        elif block.form == "row":
            yield Sentence(text, block.start, block.end, block.wording or text)
        elif following and _is_heading(block, text, following):
            yield Sentence(text, block.start, block.end, plain(text) or text, "heading")
        else:
            *pieces, last = _sentences(text, block.start)
            if lead_in and not pieces and last.kind == "claim" and is_completed_by(lead_in, text):
                last = replace(last, claim=f"{lead_in} {last.claim}")
                lead_in = lead_in if block.form == "item" else ""
            elif following and last.kind == "claim" and last.claim.endswith((":", "：")):
                lead_in, lead_form = "", following.form
                can_lead = lead_form in ("item", "prose") and len(last.claim) <= _LONGEST_LEAD_IN
                if can_lead and is_completed_by(last.claim, next_text):
                    lead_in = last.claim
                if lead_in or only_announces(last.claim):
                    last = replace(last, kind="heading")
            elif block.form != "item":
                lead_in = ""
            yield from (*pieces, last)


def _is_heading(block: Block, text: str, following: Block) -> bool:
    if block.form == "heading" and following.form == "row":  # a table's header
        return True
    return block.form != "item" and is_title(text, marked=block.form == "heading")


def _sentences(line: str, offset: int) -> Iterator[Sentence]:
    for start, end in sentence_spans(line):
        if length := lead_in_end(line[start:end]):
            text = line[start : start + length]
            yield Sentence(text, offset + start, offset + start + length, plain(text), "heading")
            start, end = trim(line, start + length, end)
        text = line[start:end]
        wording = plain(text) or text
        if start and (number := _ITEM_NUMBER.match(wording)) and not DATE.match(wording):
            wording = wording[number.end() :]
        # Signs alone may be an answer ("$", "∞"); beside a sentence they are decoration.
        is_decoration = not _WORD.search(wording) and (_is_blank(text) or text != line)
        kind = "courtesy" if is_decoration or is_citation(text) else kind_of(wording)
        if kind == "claim" and announces_text(wording):
            kind = "heading"
        yield Sentence(text, offset + start, offset + end, as_statement(wording), kind)


def _bare_answer(pieces: Sequence[Sentence]) -> int | None:
    """The place of a title that opens the answer and is the answer itself, as in "**Lima**"."""
    first = next((place for place, piece in enumerate(pieces) if piece.kind == "claim"), 0)
    if not first or pieces[first - 1].kind != "heading":
        return None
    title = pieces[first - 1].claim
    titles = sum(piece.kind == "heading" and not piece.claim.endswith((":", "：")) for piece in pieces)
    return first - 1 if is_bare_answer(title, pieces[first].claim, only_title=titles == 1) else None


def _is_blank(text: str) -> bool:
    """A rule, or a stray mark."""
    return not text.strip(".…-–—*_=#>|` \t\u200b\ufeff")


def _stands_in(piece: Sentence, *, alone: bool) -> bool:
    """Whether a piece is checked after all, in an answer that claims nothing else."""
    if piece.kind == "courtesy":
        return alone and may_answer(piece.claim)
    return piece.kind in ("heading", "unfinished")


def _is_broken(answer: str, last: Sentence) -> bool:
    if last.kind not in ("claim", "courtesy") or "\n" in answer[last.end :]:
        return False
    return not _FINISHED.search(last.text[-40:]) or last.text[:-1].isdigit()


def _unglue(line: str, words: set[str]) -> Iterator[str]:
    """Part facts joined with no stop at all: "Emma is by Jane AustenJane Austen wrote Persuasion".

    "PlayStation" and "McCarthy" stay whole: one half must also stand alone somewhere in the text.
    """
    start = 0
    for joint in _GLUED.finditer(line):
        at = joint.start()
        before, after = _WORD.findall(line[max(start, at - 60) : at]), _WORD.findall(line[at : at + 60])
        if len(before) < 3 or len(after) < 3:
            continue
        left, right = before[-1], after[0]
        is_word = len(left) > 2 and left != "Mac" and (left in words or right in words or left == right)
        if is_word or not line[at - 1].isalpha():
            yield line[start:at]
            start = at
    yield line[start:]
