"""A pair too long for the model becomes several that fit, and their results become one."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from engine.models.nli.card import CONTRADICTION, ENTAILMENT, NEUTRAL
from engine.models.nli.tokens import Encoded, PairTokenizer

Grid = list[list[Encoded]]  # [parts of the claim][windows of the premise]


def fit_pairs(pairs: Sequence[tuple[str, str]], tokenizer: PairTokenizer) -> list[Grid]:
    pairs = [(premise, tokenizer.as_claim(claim)) for premise, claim in pairs]
    ids = tokenizer.encode(text for pair in pairs for text in pair)
    lines: dict[str, list[np.ndarray]] = {}

    def lines_of(text: str) -> list[np.ndarray]:
        if text not in lines:
            from engine.text.sentences import split_lines

            split = split_lines(text) or [text]
            encoded = tokenizer.encode(split)
            lines[text] = [encoded[line] for line in split]
        return lines[text]

    def parts(claim: str, room: int) -> list[np.ndarray]:
        return [ids[claim]] if len(ids[claim]) <= room else _runs(lines_of(claim), room, overlap=0)

    def windows(premise: str, part: np.ndarray) -> list[np.ndarray]:
        room = tokenizer.room - len(part)
        if len(ids[premise]) <= room:
            return [ids[premise]]
        # The model can miss one line in a full window, so it also reads the likeliest line alone.
        closest = _closest(_pieces(lines_of(premise), room, room // 4), part)
        return [closest, *_runs(lines_of(premise), room, overlap=room // 4)]

    return [
        [
            [tokenizer.join(window, part) for window in windows(premise, part)]
            for part in parts(claim, max(tokenizer.room // 2, tokenizer.room - len(ids[premise])))
        ]
        for premise, claim in pairs
    ]


def fit_for_states(pairs: Sequence[tuple[str, str]], tokenizer: PairTokenizer) -> list[Grid]:
    """Each part of a claim, with its tokens' offsets, and every piece of the premise. No token changes."""
    premises = tokenizer.encode(premise for premise, _ in pairs)
    return [
        _fit_ids(premises[premise], *tokenizer.with_offsets(claim), tokenizer) for premise, claim in pairs
    ]


def windows_of(grids: Sequence[Grid]) -> list[Encoded]:
    return [window for grid in grids for part in grid for window in part]


def combine(grids: Sequence[Grid], probabilities: np.ndarray) -> np.ndarray:
    """From one row for each window of each part, in order, to one row for each pair."""
    if len(probabilities) == len(grids):
        return probabilities
    rows = iter(probabilities)
    return np.array([_worst([_deciding([next(rows) for _ in part]) for part in grid]) for grid in grids])


def _fit_ids(premise: np.ndarray, claim: np.ndarray, offsets: np.ndarray, tokenizer: PairTokenizer) -> Grid:
    if len(premise) + len(claim) <= tokenizer.room:
        return [[tokenizer.join(premise, claim, offsets)]]
    count = max(1, -(-len(claim) // max(tokenizer.room // 2, tokenizer.room - len(premise))))
    grid = []
    for part, own in zip(np.array_split(claim, count), np.array_split(offsets, count), strict=True):
        room = tokenizer.room - len(part)
        pieces = _pieces([premise], room, room // 4) if len(premise) > room else [premise]
        grid.append([tokenizer.join(piece, part, own) for piece in pieces])
    return grid


def _deciding(windows: list[np.ndarray]) -> np.ndarray:
    """Support anywhere wins, since unrelated text often reads as contradiction; else the least neutral."""
    if supporting := [window for window in windows if window.argmax() == ENTAILMENT]:
        return max(supporting, key=lambda window: window[ENTAILMENT])
    return min(windows, key=lambda window: (window[NEUTRAL], window[CONTRADICTION]))


def _worst(parts: list[np.ndarray]) -> np.ndarray:
    if contradicted := [part for part in parts if part.argmax() == CONTRADICTION]:
        return max(contradicted, key=lambda part: part[CONTRADICTION])
    return min(parts, key=lambda part: part[ENTAILMENT])


def _pieces(lines: list[np.ndarray], room: int, overlap: int) -> list[np.ndarray]:
    """The lines, with each that exceeds `room` in pieces of even length."""
    pieces = []
    for line in lines:
        count = max(1, -(-(len(line) - overlap) // (room - overlap)))
        starts = np.linspace(0, len(line) - overlap, count + 1).round().astype(int)
        pieces += [line[starts[i] : starts[i + 1] + overlap] for i in range(count)]
    return pieces


def _runs(lines: list[np.ndarray], room: int, overlap: int) -> list[np.ndarray]:
    """Consecutive lines up to `room` tokens. A run repeats the last line before it, if within `overlap`."""
    runs: list[list[np.ndarray]] = [[]]
    size = 0
    for piece in _pieces(lines, room, overlap):
        if size + len(piece) > room:
            last = runs[-1][-1]
            runs.append([last] if len(last) <= min(overlap, room - len(piece)) else [])
            size = sum(map(len, runs[-1]))
        runs[-1].append(piece)
        size += len(piece)
    return [np.concatenate(run) for run in runs]


def _closest(lines: list[np.ndarray], claim: np.ndarray) -> np.ndarray:
    """The line that shares most rare tokens with the claim."""
    wanted = set(claim.tolist())
    shared = [wanted.intersection(line.tolist()) for line in lines]
    spread = Counter(token for tokens in shared for token in tokens)
    return lines[int(np.argmax([sum(1 / spread[token] for token in tokens) for tokens in shared]))]
