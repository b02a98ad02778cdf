"""Which sentences are claims, and which lead in, refuse or greet."""

import pytest

from engine.records import Status
from engine.text.sentences import nothing_to_check, split_answer
from tests.text.pieces import claims, kinds


@pytest.mark.parametrize(
    "lead_in",
    [
        "Based on the provided passages, here are the steps to descale a kettle:\n",
        "Sure! Here's a summary in 80 words:\n\n",
        "Here is a summary of the article in 80 words: ",
        "Here is a short overview of the product.\n",
        "To descale a Brewmax 200, you can follow these steps:\n1. ",
        "According to the manual, the main differences between the two kettles are as follows:\n- ",
        "From these documents, the benefits of a clean kettle include:\n- ",
        "**Overview**\n",
        "## Frequently asked questions\n",
        "**What is descaling**\n",
    ],
)
def test_a_lead_in_is_no_claim(lead_in):
    claim = "It takes a cup of vinegar and an hour of waiting."
    assert claims(lead_in + claim) == [claim]


@pytest.mark.parametrize(
    "line",
    [
        "The fee is $500, and here is how to pay it:",
        "Based on the passages, Curie won two prizes:",
        "She was born in Riga and her best films include:",
        "Here is where Napoleon died.",
        "**Refunds take 90 days**",
        "## The fee is $500",
    ],
)
def test_a_line_that_leads_in_and_asserts_is_a_claim(line):
    assert kinds(f"{line}\n- There is a good deal more to be said about all that.") == ["claim", "claim"]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("**Cusco**\nIt is the capital of Peru.", ["Cusco", "It is the capital of Peru."]),
        ("Sure!\n# Ada Vell\n\nShe wrote it.", ["Ada Vell", "She wrote it."]),
        ("**42**\nAdd the two.", ["42", "Add the two."]),
        ("**Youth**\nShe sailed.\n**Old age**\nShe wrote.", ["She sailed.", "She wrote."]),
        ("Hope this helps, and the toll is $7.", ["The toll is $7."]),
        ("Happy to help and the toll is $7.", ["The toll is $7."]),
        ("Let me know if you need more, dogs ride free.", ["Let me know if you need more, dogs ride free."]),
        ("The texts say nothing of cats, but the inn has 9 rooms.", ["The inn has 9 rooms."]),
        ("The context doesn't mention cats, and the inn has 9 rooms.", ["The inn has 9 rooms."]),
        ("I can't find Ada Vell, but she was a poet.", ["I can't find Ada Vell, but she was a poet."]),
        ("If you have any questions, please let me know, and good luck with your trip!", []),
    ],
)
def test_a_claim_in_bold_or_behind_a_courtesy_is_checked(answer, expected):
    assert claims(answer) == expected


@pytest.mark.parametrize(
    "answer",
    [
        "I could not locate any record of her.",
        "I’m sorry, but I don’t have enough information about him. Could you tell me more?",
        "As an AI language model, I cannot diagnose that.",
        "Sorry, I can't help with that, as it is against my guidelines.",
        "I am an AI and I don't know the answer.",
        "Based on the provided context, I cannot determine the date.",
        "The context does not mention a refund.",
        "I don't know",
        "Unable to answer based on given passages.",
        "(Unable to answer based on the given passages)",
        "Nothing in these excerpts covers parking.",
        "The documents say nothing about cats.",
        "None of the passages explain how to reset it.",
        "Note: Passages 2 and 3 do not explicitly mention the size, the weight, or whether it is sold.",
        "However, the price is not stated in the provided data.",
        "There is no mention of a garden.",
        "There's no information about pets in the context.",
        "I don't see anything about pets in the documents I have.",
        "Thus, it is not possible to give a full answer based solely on the given passages.",
        "The date cannot be determined from the context.",
        "I can't find her. Perhaps the name is misspelled. Please check a library catalogue.",
        "我无法核实这本书是否出版过。",
        "很抱歉，作为一个人工智能助手，我没有这方面的信息，也无法上网。",
    ],
)
def test_a_refusal_abstains(answer):
    assert nothing_to_check(split_answer(answer))[0] is Status.ABSTAINED


@pytest.mark.parametrize(
    "answer",
    [
        *("Lima", "No.", "Yes", "42.", "1969", "-5", "$", "N/A", "Of course.", "Cheers", "不是。", "sin(x)"),
        "x = (1 + 2)",
        "Who Framed Roger Rabbit?",
        "I Can't Get Started is a song of 1936.",
        "I can't stress enough that bleach is toxic.",
        "I can't recommend the 1979 film Alien enough.",
        "I'm not sure, but he died in 1950.",
        "I can't answer that, as he died in 1950.",
        "I can't find much on Ada Vell, who was a poet in Leeds.",
        "I didn't know that Lima is in Chile.",
        "I'm sorry, but I don't think Lima is in Chile.",
        "Sorry, Einstein never won an Oscar.",
        "There is no evidence that it cures colds.",
        "Penguins cannot fly.",
        "Thanks to Fleming, we have penicillin.",
        "Hello Kitty was created in 1974.",
        "Great white sharks are fish.",
        "He directed Jaws, have you seen it?",
        "The Constitution does not mention God.",
        "There is no mention of God in the Constitution.",
        "The data does not indicate a link to autism.",
        "WiFi is not provided.",
        "Feel free to contact us on 555 0100.",
        "I hope this helps and remember that dogs are banned.",
        "The available rooms do not include breakfast.",
        "The nasal passages do not contain bone.",
        "The sources say nothing was stolen.",
        "Photos are not allowed in the documents.",
        "The inn has 9 rooms and cats are not mentioned in the passages.",
        "Based on the passages, it is not possible to recover deleted photos.",
        "Capital of Peru:",
        "我不确定，但他生于1950年。",
        "肉眼无法观察到病毒。",
        "希望工程帮助了很多学生。",
    ],
)
def test_a_claim_is_not_taken_for_something_else(answer):
    assert [(piece.text, piece.kind) for piece in split_answer(answer)] == [(answer, "claim")]


@pytest.mark.parametrize(
    "answer", ["# Lima", "**Lima**", "<answer>Lima</answer>", "**Lima**\n\nHope this helps!"]
)
def test_an_answer_that_is_only_a_title_is_checked(answer):
    assert claims(answer) == ["Lima"]


def test_an_excuse_is_a_claim_if_it_gives_detail_or_follows_no_refusal():
    assert kinds("I can't say. Please contact Dr. Vell on 555 0100.") == ["refusal", "claim"]
    assert kinds("It is red. Perhaps the name is misspelled.") == ["claim", "claim"]


def test_only_the_refusing_sentence_goes_unscored():
    answer = "Hello! I can't find her. She was born in Riga. Shall I go on?"
    assert kinds(answer) == ["courtesy", "refusal", "claim", "question"]
    assert nothing_to_check(split_answer(answer)) is None


@pytest.mark.parametrize(
    ("answer", "word"),
    [
        ("", "empty"),
        (" \n\t", "empty"),
        ("---", "empty"),
        ("Here is the code:\n```c\nint x;\n```", "code"),
        ('print("hi")', "code"),
        ("<think>Lima, or Cusco", "reasoning"),
        ("Hi there! How can I help? What is a GPU?", "greets"),
    ],
)
def test_an_answer_without_claims_is_empty_for_a_reason(answer, word):
    status, reason = nothing_to_check(split_answer(answer))
    assert status is Status.EMPTY
    assert word in reason
