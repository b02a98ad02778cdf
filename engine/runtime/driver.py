"""Keeps the workers fed, saves what they return, and replaces those that die or hang."""

import asyncio
import logging
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray

from engine.errors import RunError, UsageError
from engine.plan.placement import Placement
from engine.plan.plan import Plan
from engine.runtime.backlog import Backlog, Job, Outcome
from engine.runtime.memory import Memory
from engine.runtime.pace import Busy, Pace, mean_shares
from engine.runtime.pipeline import is_disk_full
from engine.runtime.worker import LoadModels, Pulse, Worker
from engine.store.hiding import scrubbed

log = logging.getLogger(__name__)

_FAILED_STARTS = 3
_BARREN_SHIFTS = 12  # workers lost in a row with nothing finished; a poison row costs four or five
_AILING_SHIFTS = 4
_PLACEMENT_SECONDS = 120
_RESERVED_SECONDS = 60  # that a ready worker stays idle before it takes the jobs of those still loading
_START_STALLS = 6  # a start downloads and loads models in silence, so it gets this many stall timeouts
_STOP_SECONDS = 10
_TICK_SECONDS = 0.25
_HELD_PER_ACTIVE = 4  # finished rows wait on a worker for their chunk's slowest; this bounds them
_HELD_BYTES = 32 * 2**20  # for each feeder
_OPEN_CALLS = 10_000  # more than a worker's jobs, which wait for its exchange of replies


@dataclass(slots=True)
class Shift:
    """One worker process, from its start to its end."""

    seat: int  # shared with the workers that replace it
    whereabouts: dict[str, Any]
    nli_backends: set[str]
    generator_backend: str | None
    ready_at: float = field(default_factory=time.monotonic)
    saved_rows: int = 0
    unsaved_rows: int = 0
    stages: dict[str, dict[str, float]] = field(default_factory=dict)
    memory: Memory = field(default_factory=dict)
    feeders: int = 1
    busy: Busy = field(default_factory=dict)
    seconds: float = 0.0  # from being ready to its last pulse


class _Lost(Exception):
    """A worker died, hung or broke."""


class _Refused(_Lost):
    """A worker raised UsageError: the request cannot be met, at least on its machine."""


class Driver:
    def __init__(
        self,
        plan: Plan,
        placement: Placement,
        backlog: Backlog,
        load: LoadModels,
        active_rows: int,
        stall_seconds: float,
    ) -> None:
        self.shifts: list[Shift] = []
        self.write_seconds = 0.0
        self._plan = plan
        self._placement = placement
        self._backlog = backlog
        self._load = load
        self._active_rows = active_rows
        self._stall_seconds = stall_seconds
        self._stopping = False
        self._seats = 0
        self._reserved: dict[int, Job] = {}  # by seat
        self._feeding = 0
        self._noticed: set[str] = set()
        self._ready_at = 0.0  # by this thread's CPU clock
        self._waited_seconds = 0.0  # for the disk

    async def run(self, tick: Callable[[], None]) -> None:
        """Return when the backlog is finished. SIGINT and SIGTERM save, then raise KeyboardInterrupt."""
        handlers = {number: signal.signal(number, self.stop) for number in (signal.SIGINT, signal.SIGTERM)}
        # Each worker's first job is set aside, so that a quick starter cannot take a small run for itself.
        jobs = (self._backlog.take(idle=True) for _ in range(self._placement.workers))
        self._reserved = {seat: job for seat, job in enumerate(jobs) if job}
        seats = {asyncio.create_task(self._keep_seat(seat)) for seat in self._reserved}
        self._seats = len(seats)
        try:
            while seats and not self._backlog.is_finished() and not self._stopping:
                done, seats = await asyncio.wait(seats, timeout=_TICK_SECONDS, return_when="FIRST_COMPLETED")
                for seat in done:
                    seat.result()
                self._backlog.generations.save_if_due()
                tick()
            deadline = time.monotonic() + _STOP_SECONDS
            while self._feeding and time.monotonic() < deadline:
                await asyncio.sleep(0.01)
        finally:
            for seat in seats:
                seat.cancel()
            await asyncio.gather(*seats, return_exceptions=True)
            for number, handler in handlers.items():
                signal.signal(number, handler)
        if self._stopping:
            raise KeyboardInterrupt

    def finished_rows(self) -> int:
        """Saved or not."""
        return self._backlog.done_rows + sum(shift.unsaved_rows for shift in self.shifts)

    def pace(self) -> Pace | None:
        if not (shifts := [shift for shift in self.shifts if shift.busy]):
            return None
        busy = mean_shares([shift.busy for shift in shifts], [shift.seconds for shift in shifts])
        seconds = time.thread_time() - self._ready_at + self._waited_seconds
        busy["driver"] = min(1.0, seconds / (time.monotonic() - self.shifts[0].ready_at))
        return Pace(busy, max(shift.feeders for shift in shifts))

    def stop(self, *_: object) -> None:
        self._stopping = True
        self._backlog.stop_reading()

    async def _keep_seat(self, seat: int) -> None:
        """Keep one worker running, replacing it for as long as that gets the run anywhere."""
        failed_starts = barren = 0
        while not self._stopping and not self._backlog.is_finished():
            cores, gpus = self._placement.cores, self._placement.gpus
            # Cards are what GPU workers compete for; claiming cores too could keep one out of a shared node.
            options = {"num_cpus": 1 if gpus else cores, "num_gpus": gpus, "scheduling_strategy": "SPREAD"}
            kind = ray.remote(Worker).options(**options, max_concurrency=_OPEN_CALLS)
            actor = kind.remote(cores, gpus, self._stall_seconds)
            shift = None
            try:
                shift = await self._start(seat, actor)
                failed_starts = 0
                await self._feed(actor, shift, ailing=barren >= _AILING_SHIFTS)
            except _Lost as lost:
                if self._stopping:
                    return
                if shift is None:
                    failed_starts += 1
                    self._release(seat)
                else:
                    barren = 0 if shift.saved_rows else barren + 1
                if isinstance(lost, _Refused) and not self.shifts:
                    return self._give_up(UsageError(str(lost)))
                if failed_starts == _FAILED_STARTS:
                    return self._give_up(RunError(f"a worker failed to start three times in a row: {lost}"))
                if barren == _BARREN_SHIFTS:
                    cause = f"{barren} workers in a row were lost without finishing a row: {lost}"
                    return self._give_up(RunError(cause))
                log.warning(
                    "a worker %s, and is being replaced: %s", "was lost" if shift else "failed to start", lost
                )
            finally:
                ray.kill(actor)

    def _give_up(self, error: Exception) -> None:
        """One bad card or node must not stop the others."""
        self._seats -= 1
        if not self._seats:
            raise error from None
        log.log(logging.WARNING if self.shifts else logging.INFO, "one worker is given up: %s", error)

    def _release(self, *seats: int) -> None:
        for seat in self._reserved.keys() & seats:
            self._backlog.give_back(self._reserved.pop(seat))

    async def _start(self, seat: int, actor: Any) -> Shift:
        cause = f"the cluster had no room for it for {_PLACEMENT_SECONDS} s"
        try:
            whereabouts = await asyncio.wait_for(self._reply(actor.whereabouts.remote()), _PLACEMENT_SECONDS)
            seconds = self._stall_seconds * _START_STALLS
            cause = f"its models were not loaded after {seconds:g} s; raise --stall-timeout if that is normal"
            backends = await asyncio.wait_for(
                self._reply(actor.start.remote(self._plan, self._load)), seconds
            )
        except TimeoutError:
            raise _Lost(cause) from None
        log.info("a worker is ready: %s", whereabouts)
        self._ready_at = self._ready_at or time.thread_time()
        self.shifts.append(Shift(seat, whereabouts, *backends))
        return self.shifts[-1]

    async def _feed(self, actor: Any, shift: Shift, *, ailing: bool) -> None:
        first = self._reserved.pop(shift.seat, None)
        held: dict[asyncio.Task[Outcome], Job] = {}
        pulse: asyncio.Task[Pulse] = asyncio.create_task(self._reply(actor.pulse.remote()))
        serving = asyncio.create_task(self._serve_replies(actor))
        signs, moved_at, told_to_stop = None, time.monotonic(), False
        self._feeding += 1
        try:
            while held or not (self._stopping or self._backlog.is_finished()):
                if not held and time.monotonic() - moved_at > _RESERVED_SECONDS:
                    self._release(*self._reserved)
                while not self._stopping and (job := first or self._next_job(list(held.values()), shift)):
                    held[asyncio.create_task(self._reply(actor.score.remote(job)))], first = job, None
                    moved_at = time.monotonic()
                if self._stopping and not told_to_stop:
                    actor.stop.remote()
                    told_to_stop = True
                done, _ = await asyncio.wait(
                    [*held, pulse, serving], timeout=1, return_when="FIRST_COMPLETED"
                )
                for task in [task for task in held if task in done and not task.exception()]:
                    del held[task]
                    self._save(task.result(), shift)
                    moved_at = time.monotonic()
                for ended in done:
                    ended.result()
                if pulse in done:
                    if (new_signs := self._note(pulse.result(), shift)) != signs:
                        signs, moved_at = new_signs, time.monotonic()
                    pulse = asyncio.create_task(self._reply(actor.pulse.remote()))
                if held and time.monotonic() - moved_at > self._stall_seconds:
                    raise _Lost(f"it made no progress for {self._stall_seconds:g} s (--stall-timeout)")
            self._note(await self._reply(actor.pulse.remote(last=True)), shift)
        except _Lost as lost:
            if not self._stopping:
                self._backlog.suspect(list(held.values()), str(lost), ailing=ailing)
            raise
        finally:
            self._feeding -= 1
            shift.unsaved_rows = 0
            for waiting in (*held, pulse, serving):
                waiting.cancel()
            await asyncio.gather(*held, pulse, serving, return_exceptions=True)

    async def _serve_replies(self, actor: Any) -> None:
        """Tell a worker which replies the folder has, and take in each new one as it arrives."""
        answers: list[Any] = []
        while True:
            queries = await self._reply(actor.exchange.remote(answers))
            answers = [self._backlog.generations.settle(*query) for query in queries]

    def _next_job(self, held: list[Job], shift: Shift) -> Job | None:
        """Keep enough unfinished rows on a worker for large batches, but at most its share of the rest."""
        rows = sum(len(job.tasks) for job in held)
        share = (self._backlog.rows - self.finished_rows()) / self._seats
        active = self._active_rows * shift.feeders
        full = (
            rows - shift.unsaved_rows >= min(active, share)
            or rows >= _HELD_PER_ACTIVE * active
            or sum(job.size for job in held) >= _HELD_BYTES * shift.feeders
            or len(held) >= _OPEN_CALLS // 2
            or any(job.alone for job in held)
        )
        return None if held and full else self._backlog.take(idle=not held)

    def _save(self, outcome: Outcome, shift: Shift) -> None:
        shift.saved_rows += outcome.rows
        shift.unsaved_rows = max(0, shift.unsaved_rows - outcome.rows)
        started, worked = time.monotonic(), time.thread_time()
        self._backlog.save(outcome)
        self.write_seconds += (seconds := time.monotonic() - started)
        self._waited_seconds += seconds - (time.thread_time() - worked)

    def _note(self, pulse: Pulse, shift: Shift) -> object:
        """Take in a pulse, and return what changes while the worker is getting somewhere."""
        shift.stages, shift.memory = pulse.stages, pulse.memory
        shift.feeders, shift.busy, shift.seconds = (
            pulse.feeders,
            pulse.busy,
            time.monotonic() - shift.ready_at,
        )
        shift.unsaved_rows = max(0, pulse.total_rows - shift.saved_rows)
        for level, text in pulse.notices:
            if text not in self._noticed:  # every worker says the same
                self._noticed.add(text)
                log.log(level, "%s", self._safe(text))
        return pulse.total_rows, [counts.get("tokens") for counts in pulse.stages.values()]

    async def _reply(self, call: Any) -> Any:
        """A worker's reply. Only a full disk stops the run; other faults cost a worker."""
        try:
            return await call
        except ray.exceptions.RayTaskError as error:
            log.info("a worker raised:\n%s", self._safe(error))
            if isinstance(error.cause, UsageError):
                raise _Refused(self._safe(error.cause)) from None
            if is_disk_full(error.cause):
                raise RunError(f"a worker's disk is full: {error.cause}") from None
            raise _Lost(f"{type(error.cause).__name__}: {self._safe(error.cause)}") from None
        except ray.exceptions.RayError as error:
            log.info("a worker ended:\n%s", self._safe(error))
            raise _Lost(f"its process ended ({type(error).__name__})") from None

    def _safe(self, said: object) -> str:
        return scrubbed(str(said), self._plan.settings)
