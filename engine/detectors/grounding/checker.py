"""The files of learned weights: which model each was fitted on, and what it makes of a claim."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from itertools import pairwise
from operator import mul
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from safetensors import safe_open

from engine.detectors.grounding.clues import Clues

if TYPE_CHECKING:
    from engine.detectors.grounding.network import Network
    from engine.detectors.grounding.signs import Signs
    from engine.models.nli.states import PairStates

_DIGESTED_BYTES = 2**20
_TOKENS_AT_ONCE = 8192  # of claims, whose states are then held in fp32
DECAY = 0.6  # for `any_of`
# The share of the model's own verdict. It costs nothing on answers like those learned from,
# and helps on others.
_ANCHORED = 0.5
_RAISED_FROM, _RAISED_TO = 0.75, 0.6  # of the threshold; and a probability


class Odds(NamedTuple):
    """Log odds."""

    wrong: float
    contradicted: float  # if it is wrong
    no_claim: float
    refusal: float  # if it is no claim
    words: Sequence[float]  # that each is at fault


Figures = tuple[float, float, list[float], list[float]]  # a Judgement, in types that travel fast


class Judgement(NamedTuple):
    """Of one claim in one window."""

    entailment: float
    support: float  # as `Signs` has it
    odds: Odds

    @classmethod
    def of(cls, figures: Figures) -> "Judgement":
        entailment, support, whole, words = figures
        return cls(entailment, support, Odds._make((*whole, words)))


@dataclass(frozen=True, slots=True)
class Fit:
    """What a file of weights says of itself."""

    model: str
    digest: str | None  # of the model's weights, by which a copy in a folder is known
    layers: tuple[int, ...]
    threshold: float  # the probability from which it flags
    anchor: tuple[float, ...]  # slope and constant, from the model's own support to log odds of a fault
    after: str | None = None  # of a second reader: the model whose doubts it reads again
    # Of a second reader: the weights of the first's log odds, its own and its model's, and a constant.
    blend: tuple[float, ...] = ()


@dataclass(frozen=True)
class Checker:
    fit: Fit
    network: "Network"

    def figures(self, signs: "Signs") -> Iterator[Figures]:
        import torch

        with torch.inference_mode():
            wholes, words = (own.tolist() for own in self.network(self.network.project(signs)))
        by_claim = [words[start:end] for start, end in pairwise([0, *signs.counts.cumsum().tolist()])]
        return zip(signs.entailment.tolist(), signs.support.tolist(), wholes, by_claim, strict=True)

    def save(self, path: Path) -> None:
        from safetensors.torch import save

        about = {"fit": asdict(self.fit), "sizes": self.network.sizes}
        tensors = {name: tensor.half() for name, tensor in self.network.state_dict().items()}
        path.write_bytes(save(tensors, {"checker": json.dumps(about)}))

    @staticmethod
    @cache
    def load(path: Path, device: str = "cpu") -> "Checker":
        from safetensors.torch import load_file

        from engine.detectors.grounding.network import Network, Sizes

        fit, sizes = _about(path)
        network = Network(Sizes(*sizes))
        network.load_state_dict(load_file(path))
        return Checker(fit, network.to(device).eval())


class WeightsFile(NamedTuple):
    """A checker, as a scorer's `Head`. Its network is loaded only in the process that holds the model."""

    path: str
    layers: tuple[int, ...]

    def __call__(self, states: Sequence["PairStates"], notes: Sequence[Clues]) -> list[Figures]:
        from engine.detectors.grounding.signs import signs_of

        checker = Checker.load(Path(self.path), str(states[0].first.device))
        return [
            one for part in _parts(states) for one in checker.figures(signs_of(states[part], notes[part]))
        ]


def _parts(states: Sequence["PairStates"]) -> Iterator[slice]:
    start = tokens = 0
    for end, own in enumerate(states, 1):
        tokens += len(own.offsets)
        if tokens >= _TOKENS_AT_ONCE or end == len(states):
            yield slice(start, end)
            start, tokens = end, 0


@cache
def learned(path: Path) -> tuple[Fit, WeightsFile]:
    fit, _ = _about(path)
    return fit, WeightsFile(str(path), fit.layers)


def blended(first: Odds, second: Odds, support: float, blend: Iterable[float]) -> Odds:
    return first._replace(
        wrong=sum(map(mul, blend, (first.wrong, second.wrong, support, 1))),
        contradicted=(first.contradicted + second.contradicted) / 2,
        words=[(one + other) / 2 for one, other in zip(first.words, second.words, strict=True)],
    )


def anchored(odds: Odds, support: float, anchor: Iterable[float]) -> Odds:
    slope, constant = anchor
    return Odds((1 - _ANCHORED) * odds.wrong + _ANCHORED * (slope * support + constant), *odds[1:])


def as_score(chance: float, threshold: float) -> float:
    """The probability itself, but raised around the threshold so that this lies at 0.5.

    A miss costs more than a second look, and every other part of the product flags from 0.5.
    """
    start = _RAISED_FROM * threshold
    if not start < chance < _RAISED_TO:
        return chance
    return float(np.interp(chance, (start, threshold, _RAISED_TO), (start, 0.5, _RAISED_TO)))


@cache
def weights_for(model: str, after: Path | None = None) -> Path | None:
    """The shipped weights for a model on the hub or in a folder; with `after`, for a second reader."""
    digest = weights_digest(Path(model))
    for path in Path(__file__).parent.glob("*.safetensors"):
        fit, _ = _about(path)
        is_model = fit.digest == digest if Path(model).is_dir() else fit.model.lower() == model.lower()
        if is_model and fit.after == (after and _about(after)[0].model):
            return path
    return None


def weights_digest(folder: Path) -> str | None:
    """Of the end of a checkpoint's weights, which any further training changes."""
    if not (path := folder / "model.safetensors").is_file():
        return None
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _DIGESTED_BYTES))
        return hashlib.sha256(file.read()).hexdigest()[:32]


def _about(path: Path) -> tuple[Fit, list[int]]:
    with safe_open(path, "np") as file:
        about = json.loads(file.metadata()["checker"])
    fit = {name: tuple(value) if isinstance(value, list) else value for name, value in about["fit"].items()}
    return Fit(**fit), about["sizes"]  # type: ignore[arg-type]
