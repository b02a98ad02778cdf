"""The Ray actor: the models, their feeders, and what the driver needs to watch it."""

import asyncio
import os
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass

from engine.models.access import Queues
from engine.plan.plan import Plan
from engine.runtime.backlog import Job, Outcome
from engine.runtime.cluster import REAL_HOME
from engine.runtime.crew import Crew
from engine.runtime.feeder import Notices
from engine.runtime.ledger import Query, RemoteLedger
from engine.runtime.memory import Memory, collect_seldom
from engine.runtime.pace import Busy, busy_shares
from engine.runtime.pipeline import Pipeline
from engine.store.generations import Replies

LoadModels = Callable[[Plan, int], Queues]

_PULSE_SECONDS = 0.2


@dataclass(frozen=True, slots=True)
class Pulse:
    total_rows: int  # finished since it started
    stages: dict[str, dict[str, float]]
    notices: list[tuple[int, str]]  # log records since the last pulse: level and text
    memory: Memory
    feeders: int
    busy: Busy


class Worker:
    def __init__(self, cores: int, gpus: int, stall_seconds: float) -> None:
        os.environ["HOME"] = os.environ.get(REAL_HOME) or os.path.expanduser("~")
        os.environ["OMP_NUM_THREADS"] = str(cores)
        if not gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._gpus = gpus
        # On a CPU the models want every core. Beside a card, one is left to launch its kernels.
        self._most_feeders = max(2, cores - 1) if gpus and cores > 1 else 0
        self._stall_seconds = stall_seconds
        self._notices = Notices()
        self._ledger = RemoteLedger()
        self._peak_bytes = 0

    async def whereabouts(self) -> dict[str, object]:
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "")
        return {"host": socket.gethostname(), "pid": os.getpid(), "gpus": gpus.split(",") if gpus else []}

    async def start(self, plan: Plan, load: LoadModels) -> tuple[set[str], str | None]:
        """Load the models, and name the NLI and generator backends in use."""
        queues = load(plan, self._gpus)
        self._pipeline = Pipeline(plan.settings, queues, plan.sources)
        collect_seldom()
        self._crew = Crew(self._pipeline, self._ledger, self._most_feeders, self._stall_seconds)
        self._calls_at_once = plan.endpoint.concurrency if plan.endpoint else 1
        self._ready_at = time.monotonic()
        return self._pipeline.backends()

    async def score(self, job: Job) -> Outcome:
        return await self._crew.score(job)

    async def exchange(self, answers: list[Replies | None]) -> list[Query]:
        return await self._ledger.exchange(answers)

    async def stop(self) -> None:
        """Make every `score` return now, with the rows that it has finished."""
        await self._crew.stop()

    async def pulse(self, *, last: bool = False) -> Pulse:
        await (self._crew.catch_up() if last else asyncio.sleep(_PULSE_SECONDS))
        tab, effort, queues = self._crew.tab(), self._crew.effort(), self._pipeline.queues
        self._peak_bytes = max(self._peak_bytes, tab.ram)
        memory = {**queues.memory, "wall": {"ram": self._peak_bytes}}
        stages = self._pipeline.stages() | {"split": dict(tab.split)}
        busy = busy_shares(queues, stages, time.monotonic() - self._ready_at, self._calls_at_once)
        busy["host"] = effort.seconds / effort.open_seconds
        if effort.lending is not None:
            busy["lender"] = effort.lending
        return Pulse(tab.rows, stages, self._notices.drain(), memory, effort.feeders, busy)
