"""Claims that take a null field for a yes. Among true fields, the models often do so too."""

from collections.abc import Sequence

from engine.detectors.grounding.lines import FLAGS, spelt_out
from engine.detectors.grounding.looks import Look
from engine.detectors.grounding.source import Source, Window
from engine.models.access import Models, Use

_NULL = FLAGS[None]
_DECISIVE = 0.8  # of entailment. A hedge, or a field's bare mention, can lose less than this


async def null_doubts(looks: Sequence[Look], source: Source, models: Models) -> list[float]:
    """How much more each claim is entailed if the null fields say yes than otherwise, or 0.

    A claim that another line supports holds without them. One that only names a field holds if they say no.
    """
    doubts = [0.0] * len(looks)
    if asked := [at for at, look in enumerate(looks) if _nulls(look.window.closest, source)]:
        pairs = [
            (_with_nulls_as(value, looks[at].window, source), looks[at].claim.hypothesis)
            for at in asked
            for value in (FLAGS[True], FLAGS[False], None)
        ]
        found = (await models.nli_pairs(pairs, use=Use.CHECKER)).entailment.reshape(len(asked), -1)
        for at, (affirmed, *others) in zip(asked, found.tolist(), strict=True):
            doubts[at] = lost if (lost := affirmed - max(others)) > _DECISIVE else 0.0
    return doubts


def _nulls(places: Sequence[int], source: Source) -> list[str]:
    return [source.lines[place].text for place in places if source.lines[place].flag == _NULL]


def _with_nulls_as(value: str | None, window: Window, source: Source) -> str:
    """None leaves the fields out. Their records' names stay."""
    text = window.text
    # The longest first, since one key may end in another.
    for field in sorted(map(spelt_out, _nulls(window.places, source)), key=len, reverse=True):
        text = text.replace(f"{field}.", f"{field.removesuffix(_NULL)}{value}." if value else "")
    return text
