"""The scorer's rate beside its baselines', in turns, in one run."""

import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from benchmarks.figures import Figure, Report
from benchmarks.speed.contenders import Contender, Pairs
from benchmarks.speed.meters import MEGABYTE, matrix_rate
from benchmarks.speed.turns import Runner, TimedTurn
from benchmarks.speed.workload import spread, workload
from engine.errors import UsageError
from engine.models.nli.card import Card, Format
from engine.models.nli.probe import TOLERANCE
from engine.models.nli.tokens import PairTokenizer
from engine.models.nli.windows import fit_pairs

OURS = ("packed", "int8", "packed-full", "onnx")
_ORACLES = ("unsorted-32", "one-pair")  # transformers in fp32
_BASELINES = {
    "packed": ("one-pair", "unsorted-32", "sorted-full", "sorted-half", "disentangled-flash"),
    "int8": ("one-pair", "packed"),
    "packed-full": ("one-pair",),
    "onnx": ("optimum-sorted",),
}


def measure(card: Card, device: str, field: Sequence[Contender], count: int) -> Report:
    pairs = workload(count)
    lengths = _lengths(card, pairs)
    present = [contender for contender in field if not contender.missing]
    places = {c.name: spread(pairs, max(1, round(c.share * count))) for c in present}
    slices = {name: [pairs[place] for place in chosen] for name, chosen in places.items()}
    turns, matrix_rates, broken = _take_turns(card, device, present, slices)
    present = [contender for contender in present if contender.name not in broken]
    expected = {
        place: row
        for name in _ORACLES
        if name in turns
        for place, row in zip(places[name], turns[name][0].scores.probabilities, strict=True)
    }
    rows: dict[str, dict[str, Any]] = {}
    for contender in present:
        name = contender.name
        seconds, last = [turn.seconds for turn in turns[name]], turns[name][-1]
        median, scores, ceiling = (
            statistics.median(seconds),
            last.scores,
            matrix_rates.get(contender.precision),
        )
        errors = [
            np.abs(row - expected[place]).max()
            for place, row in zip(places[name], scores.probabilities, strict=True)
            if place in expected
        ]
        rows[name] = {
            "contender": name,
            "precision": contender.precision,
            "pairs × repeats": f"{len(slices[name])} × {len(seconds)}",
            # A slice's pairs are a little longer or shorter than the workload's.
            "pairs/s": float(scores.tokens / lengths.mean() / median),
            "tokens/s": scores.tokens / median,
            "spread": (max(seconds) - min(seconds)) / median if len(seconds) > 1 else None,
            "padding": 1 - scores.tokens / scores.computed,
            "of matrix rate": ceiling and flops(card.config, lengths[places[name]]) / median / ceiling,
            "RAM MB": last.ram / MEGABYTE,
            "VRAM MB": last.vram / MEGABYTE or None,
            "from fp32": float(np.max(errors)) if errors and name not in _ORACLES else None,
        }
    notes = [
        f"Matrix rate in {precision}: {rate / 1e9:,.0f} GFLOP/s." for precision, rate in matrix_rates.items()
    ]
    notes += [f"Not measured: {c.name}, which needs {c.missing}." for c in field if c.missing]
    notes += [f"Not measured: {name}, which failed with {error}" for name, error in broken.items()]
    title = f"Scorer: {card.checkpoint.name.rpartition('/')[2]}, {count} pairs of {lengths.mean():.0f} tokens"
    return Report(title, list(rows.values()), list(_figures(rows)), notes)


def flops(config: Mapping[str, Any], lengths: np.ndarray) -> float:
    """The products that a result needs: none for padding, and only the first token's in the last layer."""
    hidden, inner, depth = config["hidden_size"], config["intermediate_size"], config["num_hidden_layers"]
    one_token = 8 * hidden**2 + 4 * hidden * inner + 8 * hidden * lengths
    return float((((depth - 1) * lengths + 1) * one_token).sum())


def _lengths(card: Card, pairs: Pairs) -> np.ndarray:
    grids = fit_pairs(pairs, PairTokenizer(card))
    if card.format != Format() or any(len(grid[0]) > 1 for grid in grids):
        raise UsageError(
            f"{card.checkpoint.name} has an input format of its own, or needs windows for these pairs, so "
            "the baselines would do other work; give --model an ordinary DeBERTa-v3 NLI checkpoint"
        )
    return np.array([len(grid[0][0].ids) for grid in grids])


def _take_turns(
    card: Card, device: str, field: Sequence[Contender], slices: Mapping[str, Pairs]
) -> tuple[dict[str, list[TimedTurn]], dict[str, float], dict[str, str]]:
    """The turns by contender, the matrix rates by precision, and why a contender could not start."""
    turns: dict[str, list[TimedTurn]] = defaultdict(list)
    rates: dict[str, list[float]] = defaultdict(list)
    runners: dict[str, Runner] = {}
    broken: dict[str, str] = {}
    with ExitStack() as stack:
        for repeat in range(max((contender.repeats for contender in field), default=0)):
            for contender in (c for c in field if repeat < c.repeats and c.name not in broken):
                name, pairs = contender.name, slices[contender.name]
                if not repeat:
                    try:
                        runner = Runner(contender, card, device, keep_heap=True)
                        runners[name] = stack.enter_context(closing(runner))
                        runner.turn([("She was born.", "She retired.")] if device == "cpu" else pairs)
                    except Exception as error:  # it must not cost the others their figures
                        broken[name] = f"{type(error).__name__}: {error}"
                        continue
                turns[name].append(runners[name].turn(pairs))
                print(f"{name}: {len(pairs)} pairs in {turns[name][-1].seconds:.2f} s", file=sys.stderr)
                if name in OURS:
                    rates[contender.precision].append(matrix_rate(device, contender.precision))
                if repeat == contender.repeats - 1:
                    runners[name].close()
    return turns, {precision: statistics.median(measured) for precision, measured in rates.items()}, broken


def _figures(rows: Mapping[str, Mapping[str, Any]]) -> Iterator[Figure]:
    for name, row in rows.items():
        if name in OURS:
            for baseline in filter(rows.__contains__, _BASELINES[name]):
                yield Figure(f"{name} over {baseline}", row["pairs/s"] / rows[baseline]["pairs/s"])
            yield Figure(f"{name}, share of the matrix rate", row["of matrix rate"])
            yield Figure(f"{name}, padding share", row["padding"], at_most=0.05)
            if row["from fp32"] is not None:
                yield Figure(
                    f"{name}, distance from fp32", row["from fp32"], at_most=TOLERANCE[row["precision"]]
                )
