"""Claims that take a null field for a yes. Among true fields, the models often do so too."""

from collections.abc import Sequence

from engine.detectors.grounding.lines import FLAGS, spelt_out
from engine.detectors.grounding.looks import Look
from engine.detectors.grounding.source import Source, Window
from engine.models.access import Models, Use

_NULL, _YES = FLAGS[None], FLAGS[True]


async def null_doubts(looks: Sequence[Look], source: Source, models: Models) -> list[float]:
    """How much more each claim is entailed if the null fields say yes than without them; 0 up to a half."""
    doubts = [0.0] * len(looks)
    asked = [at for at, look in enumerate(looks) if _nulls(look.window.closest, source)]
    pairs = [
        (text, looks[at].claim.hypothesis) for at in asked for text in _readings(looks[at].window, source)
    ]
    if pairs:
        found = (await models.nli_pairs(pairs, use=Use.CHECKER)).entailment
        for at, lost in zip(asked, (found[::2] - found[1::2]).tolist(), strict=True):
            doubts[at] = lost if lost > 0.5 else 0.0
    return doubts


def _nulls(places: Sequence[int], source: Source) -> list[str]:
    return [source.lines[place].text for place in places if source.lines[place].flag == _NULL]


def _readings(window: Window, source: Source) -> tuple[str, str]:
    """With its null fields affirmed, and without them. Their records' names stay."""
    affirmed = without = window.text
    # The longest first, since one key may end in another.
    for field in sorted(map(spelt_out, _nulls(window.places, source)), key=len, reverse=True):
        affirmed = affirmed.replace(field, field.removesuffix(_NULL) + _YES)
        without = without.replace(f"{field}.", "")
    return affirmed, without
