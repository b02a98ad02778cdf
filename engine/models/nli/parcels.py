"""Pairs travel to the process that holds the model tokenised, and cut into windows, in a few arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Any, Self

import numpy as np

from engine.models.nli.tokens import Encoded
from engine.models.nli.windows import Grid, windows_of


@dataclass(frozen=True, eq=False)
class Parcel:
    ids: np.ndarray  # [tokens]: all windows end to end
    offsets: np.ndarray | None  # [tokens of their claims, 2]
    places: np.ndarray  # [windows, 6]: its length, its second segment, and the bounds of premise and claim
    shapes: list[list[int]]  # for each pair, the windows of each part
    notes: Sequence[Any]  # for each pair, if a head reads them

    @classmethod
    def of(cls, grids: Sequence[Grid], notes: Sequence[Any]) -> Self:
        ids, seconds, premises, claims, offsets = zip(*windows_of(grids), strict=True)
        bounds = [
            (own.start, own.stop, other.start, other.stop)
            for own, other in zip(premises, claims, strict=True)
        ]
        return cls(
            np.concatenate(ids),
            None if offsets[0] is None else np.concatenate(offsets),
            np.column_stack((list(map(len, ids)), seconds, bounds)),
            [list(map(len, grid)) for grid in grids],
            notes,
        )

    def grids(self) -> list[Grid]:
        lengths, seconds, *bounds = self.places.T
        windows = map(
            Encoded,
            _cut(self.ids, lengths),
            seconds.tolist(),
            _slices(*bounds[:2]),
            _slices(*bounds[2:]),
            repeat(None) if self.offsets is None else _cut(self.offsets, bounds[3] - bounds[2]),
        )
        if len(self.places) == len(self.shapes):
            return [[[window]] for window in windows]
        return [[list(islice(windows, count)) for count in shape] for shape in self.shapes]


def _cut(array: np.ndarray, lengths: np.ndarray) -> Iterator[np.ndarray]:
    ends = lengths.cumsum()
    return map(array.__getitem__, _slices(ends - lengths, ends))


def _slices(starts: np.ndarray, ends: np.ndarray) -> Iterator[slice]:
    return map(slice, starts.tolist(), ends.tolist())
