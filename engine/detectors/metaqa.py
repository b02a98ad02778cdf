import asyncio
from statistics import fmean
from typing import Annotated

from engine.detectors.registry import detector
from engine.models.access import Models, Use
from engine.models.speaker import Unreadable, after_examples
from engine.records import Row, Verdict
from engine.text.matching import words
from engine.text.wording import Wording, exchange, list_items, source

_PARAPHRASE = Wording(
    "{draft}\nRestate the answer in {count} way(s).", "{draft}\n用{count}种说法复述这个回答。"
)
_PARAPHRASED = Wording(
    "Write a numbered list of short sentences, each of which stands alone.\n\n"
    "Question: Who built the Menai Bridge?\nAnswer: Brunel built it.\nRestate the answer in 2 way(s).|"
    "1. The Menai Bridge is the work of Brunel.\n2. Brunel built the Menai Bridge.|"
    "Question: Who wrote Nabucco?\nAnswer: It is by Verdi.\nRestate the answer in 1 way(s).|"
    "1. Nabucco was written by Verdi.",
    "按编号列出简短的句子，每句都要写明主语。\n\n问题：赵州桥是谁建造的？\n回答：鲁班。\n用2种说法复述这个回答。|"
    "1. 赵州桥出自鲁班之手。\n2. 鲁班建造了赵州桥。",
)
# Asked to deny a whole answer, a small model often repeats it. One short sentence it can turn round.
_NEGATE = Wording("Sentence: {statement}\nNegate it.", "句子：{statement}\n否定这句话。")
_NEGATED = Wording(
    "Sentence: Brunel built the Menai Bridge.\nNegate it.|Brunel did not build the Menai Bridge.|"
    "Sentence: The metal that melts at 232 °C is tin, a soft element.\nNegate it.|"
    "The metal that melts at 232 °C is not tin.|"
    "Sentence: Lima is not in Peru.\nNegate it.|Lima is in Peru.",
    "句子：鲁班建造了赵州桥。\n否定这句话。|赵州桥不是鲁班建造的。|句子：利马不在秘鲁。\n否定这句话。|利马在秘鲁。",
)
_TRUE = Wording(
    "{source}Statement: {statement}\nIs the statement true?", "{source}陈述：{statement}\n这条陈述属实吗？"
)
_JUDGED = Wording(
    "Statement: Puccini wrote Nabucco.\nIs the statement true?|No|"
    "Statement: Tin is a metal.\nIs the statement true?|Yes|"
    "Statement: My neighbour was born in May.\nIs the statement true?|Not sure|"
    "Statement: Lima is not in Chile.\nIs the statement true?|Yes|"
    "Statement: The Nile is not in Africa.\nIs the statement true?|No",
    "陈述：李白写了《牡丹亭》。\n这条陈述属实吗？|否|陈述：利马不在智利。\n这条陈述属实吗？|是|"
    "陈述：我的邻居生于五月。\n这条陈述属实吗？|不确定",
)


@detector(uses=(Use.JUDGE,), version=3)
async def metaqa(row: Row, models: Models, *, mutations: Annotated[int, range(1, 21)] = 5) -> Verdict:
    """Whether the judge, shown each alone, doubts paraphrases or believes negations (arXiv 2502.15844)."""
    judge, language = models.judge, row.language

    async def negation(statement: str) -> str | Unreadable:
        def read(reply: str) -> list[str]:
            return [line for line in list_items(reply) if words(line) != words(statement)]

        prompt = after_examples(_NEGATED(language), _NEGATE(language, statement=statement))
        try:
            return (await judge.parse(prompt, read, wanted="negation"))[0]
        except Unreadable as error:
            return error

    restate = _PARAPHRASE(language, draft=exchange(row), count=mutations)
    same = await judge.items(after_examples(_PARAPHRASED(language), restate), mutations)
    opposite = await asyncio.gather(*map(negation, same))
    # As many of each, so that a judge who always agrees gives 0.5.
    pairs = [(one, other) for one, other in zip(same, opposite, strict=True) if isinstance(other, str)]
    if not pairs:
        raise next(error for error in opposite if isinstance(error, Unreadable))
    count, statements = len(pairs), [pair[side] for side in (0, 1) for pair in pairs]
    asked = (_TRUE(language, source=source(row), statement=text) for text in statements)
    beliefs = await asyncio.gather(
        *(judge.yes(after_examples(_JUDGED(language), one), unsure=True) for one in asked)
    )
    judged = [{"text": text, "true": belief} for text, belief in zip(statements, beliefs, strict=True)]
    return Verdict(
        fmean([1 - belief for belief in beliefs[:count]] + beliefs[count:]),
        details={"paraphrases": judged[:count], "negations": judged[count:]},
    )
