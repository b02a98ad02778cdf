"""Kinds of answers and sources that are easy to get wrong. The weights were not fitted on these."""

import json
from pathlib import Path

import pytest

import engine

CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_text("utf-8").splitlines()]


@pytest.fixture(scope="module")
def scores():
    rows = [{key: value for key, value in case.items() if key not in ("kind", "expect")} for case in CASES]
    return {row["id"]: row["score"] for row in engine.score(rows).to_pylist()}


def outcome(score):
    return "unscored" if score is None else "flagged" if score >= 0.5 else "passed"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case, scores):
    assert outcome(scores[case["id"]]) == case["expect"]
