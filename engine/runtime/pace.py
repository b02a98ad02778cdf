"""How busy each part of a run was, and which one held the others back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from engine.models.access import Queues
from engine.models.generators.endpoint import SERVED
from engine.roles import ROLES

Busy = dict[str, float]  # shares of the time: "scorer", "generator", "server", "host", "lender" and "driver"

_FULL = 0.7


@dataclass(frozen=True, slots=True)
class Pace:
    busy: Busy
    feeders: int  # the most that a worker had

    @property
    def limit(self) -> str | None:
        """The busiest part, unless that too stood idle for long."""
        if self.busy.get("lender", 0) >= _FULL:  # the models' seconds then include their waits for it
            return "lender"
        part = max(self.busy, key=self.busy.__getitem__)
        return part if self.busy[part] >= _FULL else None


def busy_shares(
    queues: Queues, stages: Mapping[str, Mapping[str, float]], seconds: float, calls_at_once: int
) -> Busy:
    """Of one worker's models. A server's is the share in use of the calls that it may be sent at once."""
    spent: Busy = {}
    if scoring := {ROLES[role].loader.stage for role, own in queues.scorers.items() if own}:
        spent["scorer"] = sum(stages[stage]["seconds"] for stage in scoring)
    for generator in (queue.generator for queue in queues.language_models):
        part, lanes = ("server", calls_at_once) if generator.backend == SERVED else ("generator", 1)
        spent[part] = spent.get(part, 0) + generator.seconds / lanes
    return {part: min(1.0, own / seconds) for part, own in spent.items()}


def mean_shares(workers: Sequence[Busy], weights: Sequence[float]) -> Busy:
    parts = dict.fromkeys(part for own in workers for part in own)
    return {part: fmean([own.get(part, 0) for own in workers], weights) for part in parts}
