"""A run's scores.parquet as input: the rows that the run was given, without what it made of them."""

from collections.abc import Iterable
from itertools import dropwhile, takewhile
from typing import Any

from engine.inputs.paths import find
from engine.inputs.tables import Record
from engine.inputs.values import unpack
from engine.records import Status
from engine.text.sentences import split_answer

_RESULTS = ("language", "status", "reason", "details", "generated", "probability", "flagged")


def result_columns(names: Iterable[str]) -> set[str]:
    """The detectors' columns stand between `score` and `sentences`."""
    names = list(names)
    scores = takewhile("sentences".__ne__, dropwhile("score".__ne__, names)) if "sentences" in names else ()
    return {*_RESULTS, "score", *scores}


def restored(record: Record, fields: dict[str, Any]) -> dict[str, Any]:
    """Sentences count as given only if they have labels, or are not the splitter's own."""
    cut_off = bool(find(record, "details.answer.cut_off"))
    generated = str(record.get("generated")).lower() == "true" or bool(
        find(record, "details.answer.generated")
    )
    details = unpack(record.get("details"))
    by_detector = details.values() if isinstance(details, dict) else ()
    # Only consensus is scored again when --same-model changes, so its word is the latest.
    marks = (find(details, "consensus.own_samples"), *(find(own, "own_samples") for own in by_detector))
    borrowed = next((mark for mark in marks if mark is not None), True) is False
    fields |= {"generated": generated, "cut_off": cut_off, "borrowed_samples": borrowed}
    pieces: Any = unpack(record.get("sentences"))
    if not isinstance(pieces, list):
        return fields
    if not pieces and record["status"] in (Status.INVALID, Status.EMPTY) and record.get("reason"):
        return fields | {"status": Status(record["status"]), "reason": str(record["reason"])}
    own = [(piece.text, piece.kind) for piece in split_answer(fields["answer"] or "", cut_off=cut_off)]
    if "sentence_labels" not in fields and own == [(find(p, "text"), find(p, "kind")) for p in pieces]:
        fields.pop("given_sentences", None)
    return fields
