"""A worker's feeders. It starts with one, in its own process, and takes on others while they are all busy.

Python runs one thread of a process at a time, so each other feeder is a process. From then on the worker's
own only serves the models: a thread that launches kernels must not wait for its turn behind a detector.
"""

import asyncio
import logging
import math
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass

from engine.errors import RunError
from engine.models.queues import Ledger
from engine.runtime.backlog import Job, Outcome
from engine.runtime.feeder import Feeder, Tab
from engine.runtime.lending import Lender
from engine.runtime.link import Link
from engine.runtime.memory import available_bytes
from engine.runtime.pipeline import Pipeline

log = logging.getLogger(__name__)

_LOOK_SECONDS = 2.0
_BUSY_ALONE, _BUSY = 0.3, 0.7  # the share of a core above which the worker's own, or the others, get help
_FREE_BYTES = 3 * 2**29  # that each new process needs: its tokenizers and word caches alone take 1 GB
_REPORT_SECONDS = 0.2
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
_PROGRAM = "from engine.runtime.feeder import main; main()"


@dataclass(slots=True, eq=False)
class _CrewMember:
    process: subprocess.Popen[bytes]
    link: Link
    tab: Tab
    heard_at: float
    rows: int = 0  # of the jobs that it holds


@dataclass(frozen=True, slots=True)
class Effort:
    """Of all a worker's feeders, so far."""

    feeders: int  # that take jobs now
    seconds: float  # of CPU
    open_seconds: float  # for which each could have worked, summed
    lending: float | None  # the share of a core that serving them takes, if they are other processes


@dataclass(frozen=True, slots=True)
class _Handover:
    """When the first other feeder was ready, and the CPU seconds until then."""

    at: float
    own: float
    heads: float


class Crew:
    def __init__(self, pipeline: Pipeline, ledger: Ledger, most: int, stall_seconds: float) -> None:
        """`most` is the limit on further processes."""
        self._pipeline = pipeline
        self._own = Feeder(pipeline, ledger)
        self._lender = Lender(pipeline.queues, ledger)
        self._most = most
        self._stall_seconds = stall_seconds
        self._members: list[_CrewMember] = []
        self._watching: list[asyncio.Task[None]] = []
        self._stopping = False
        self._handover: _Handover | None = None
        self._open_seconds, self._counted_at = 0.0, time.monotonic()
        self._growing = asyncio.create_task(self._grow_while_busy())

    async def score(self, job: Job) -> Outcome:
        if self._stopping or not self._members:
            return await self._own.score(job)
        member = min(self._members, key=lambda member: member.rows)
        member.rows += len(job.tasks)
        try:
            return await member.link.call("score", job)
        finally:
            member.rows -= len(job.tasks)

    async def stop(self) -> None:
        self._stopping = True
        self._growing.cancel()
        await asyncio.gather(self._own.stop(), *(member.link.call("stop") for member in self._members))

    async def catch_up(self) -> None:
        await asyncio.gather(*map(self._hear, self._members))

    def tab(self) -> Tab:
        """The sum of all. Raises RunError if a feeder has died or hangs, however well the others do."""
        for watching in self._watching:
            if watching.done():
                watching.result()
        if any(time.monotonic() - member.heard_at > self._stall_seconds for member in self._members):
            raise RunError(
                f"one of its processes made no progress for {self._stall_seconds:g} s (--stall-timeout)"
            )
        tabs = [self._own.tab(), *(member.tab for member in self._members)]
        split = Counter[str]()
        for tab in tabs:
            split.update(tab.split)
        return Tab(
            sum(tab.rows for tab in tabs),
            dict(split),
            sum(tab.seconds for tab in tabs),
            sum(tab.ram for tab in tabs),
        )

    def effort(self) -> Effort:
        feeders, now = len(self._members) or 1, time.monotonic()
        self._open_seconds += feeders * (now - self._counted_at)
        self._counted_at = now
        own = self._own.tab().seconds
        if (then := self._handover) is None:
            return Effort(feeders, own, self._open_seconds, None)
        lent = own - then.own + self._lender.head_seconds() - then.heads
        seconds = then.own + sum(member.tab.seconds for member in self._members)
        return Effort(feeders, seconds, self._open_seconds, min(1.0, lent / (now - then.at)))

    async def grow(self, count: int) -> None:
        """They join together, since one alone would do no more than the worker's own."""
        started = await asyncio.gather(*(self._start() for _ in range(count)), return_exceptions=True)
        members = [member for member in started if isinstance(member, _CrewMember)]
        if len(members) < count:
            self._most = 0
            error = next(error for error in started if not isinstance(error, _CrewMember))
            log.warning("a worker goes on with fewer cores, since a process failed to start: %s", error)
        if members:
            so_far = self.effort()
            if not self._members:
                self._handover = _Handover(self._counted_at, so_far.seconds, self._lender.head_seconds())
            self._members += members
            for member in members:
                member.heard_at = time.monotonic()
                self._watching.append(asyncio.create_task(self._watch(member)))

    async def _grow_while_busy(self) -> None:
        while len(self._members) < self._most:
            before = self.effort()
            await asyncio.sleep(_LOOK_SECONDS)
            after = self.effort()
            busy = (after.seconds - before.seconds) / (after.open_seconds - before.open_seconds)
            if busy >= (_BUSY if self._members else _BUSY_ALONE):
                wanted = min(self._most - len(self._members), max(2, math.ceil(len(self._members) / 2)))
                if available_bytes() > (wanted + 1) * _FREE_BYTES:
                    await self.grow(wanted)

    async def _start(self) -> _CrewMember:
        ours, theirs = socket.socketpair()
        environment = os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with theirs:
            command = [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno())]
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], env=environment
            )
        try:
            link = await Link.over(ours, self._lender)
            await link.call("start", self._pipeline.settings, self._pipeline.sources, self._lender.offer())
            await self._hear(member := _CrewMember(process, link, Tab(0, {}, 0, 0), 0))
        except BaseException:
            process.kill()
            process.wait()
            raise
        return member

    async def _watch(self, member: _CrewMember) -> None:
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            await self._hear(member)

    async def _hear(self, member: _CrewMember) -> None:
        member.tab, notices = await member.link.call("report")
        member.heard_at = time.monotonic()
        for level, text in notices:
            log.log(level, "%s", text)
