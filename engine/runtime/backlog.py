"""The work that is left: the rows whose verdicts the folder lacks, and rows under suspicion."""

import itertools
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from engine.detectors.consensus import STEPS
from engine.errors import RunError
from engine.plan.work import Work
from engine.records import Result, Row, Status, Verdict
from engine.runtime.gaps import Gaps
from engine.runtime.pipeline import Task
from engine.settings import GENERATED_SAMPLES
from engine.store.generations import Generations
from engine.store.parts import encode
from engine.store.rows import ALL_COLUMNS, as_table, rows_of
from engine.store.verdicts import VERDICTS, verdict_cells
from engine.text import sentences

MAX_CHUNK_ROWS = 256
_MAX_CHUNK_BYTES = 4 * 2**20
_MIN_CHUNK_ROWS = 2  # so that a pair of answers can share its samples
_CHUNKS_PER_WORKER = 32
_CPU_CHUNK_PAIRS = 512
_CPU_CHUNK_GENERATIONS = 48
_SERVED_CHUNK_GENERATIONS = 768
_SUSPECTS_PER_JOB = 16
_LONE_JOBS = 32  # that a lost worker leaves, roughly, unless it held more: they run one at a time
_CRASHES_TO_FAIL = 2
_FIRST_ROWS = 200
_ROUNDS = 4
_ROWS_PER_READ = 256


@dataclass(frozen=True, slots=True)
class Job:
    """Some or all of one chunk's rows."""

    tasks: list[Task]
    identities: Mapping[str, str]  # by detector
    size: int  # of the rows' text, in bytes
    alone: bool = False  # it was on a worker that was lost, so it shares no worker
    crashes: int = 0  # of workers that held nothing but its one row


@dataclass(frozen=True, slots=True)
class Outcome:
    """A job's part, encoded by the worker so that the driver only has to write it."""

    part: bytes | None
    rows: int
    first_tries: list[str | None]  # for each row that no earlier command has tried, why it failed, if it did

    @classmethod
    def of(cls, job: Job, results: list[Result]) -> Self:
        tasks = {task.position: task for task in job.tasks}
        cells, first_tries = [], []
        for result in sorted(results, key=lambda result: result.position):
            task = tasks[result.position]
            for name in task.detectors:
                cells.append(verdict_cells(result, name, task.key, job.identities[name], sentences.VERSION))
            if not task.retry:
                failures = (one for one in result.verdicts.values() if one.status is Status.FAILED)
                first_tries.append(next((failure.reason or "" for failure in failures), None))
        return cls(encode(as_table(cells, VERDICTS)) if cells else None, len(results), first_tries)


def largest_chunk(rows: int, work: Work, gpus: int) -> int:
    """On a CPU, small enough to be saved every few minutes."""
    if gpus:
        return MAX_CHUNK_ROWS
    by_pairs = _CPU_CHUNK_PAIRS * rows // max(1, work.pairs)
    samples = work.samples * STEPS[0] // GENERATED_SAMPLES if work.growing else work.samples
    generations = work.answers + samples + work.forced + work.checks
    most = _SERVED_CHUNK_GENERATIONS if work.served and not work.needs_generator else _CPU_CHUNK_GENERATIONS
    by_generations = most * rows // max(1, generations)
    return max(_MIN_CHUNK_ROWS, min(MAX_CHUNK_ROWS, by_pairs, by_generations))


def choose_chunk_rows(rows: int, largest: int, workers: int) -> int:
    """Enough chunks that the workers finish together."""
    return max(_MIN_CHUNK_ROWS, min(largest, rows // (workers * _CHUNKS_PER_WORKER)))


def chunks(rows: Iterable[Row], chunk_rows: int) -> Iterator[list[Row]]:
    """Cut between source rows where that is possible, so that one worker draws their shared samples."""
    chunk: list[Row] = []
    size = 0
    for _, group in itertools.groupby(rows, key=lambda row: row.source_id):
        start = len(chunk)  # of this source row's answers
        for row in group:
            own = _size(row)
            while chunk and (len(chunk) == chunk_rows or size + own > _MAX_CHUNK_BYTES):
                cut = start or len(chunk)
                yield chunk[:cut]
                chunk, start = chunk[cut:], 0
                size = sum(map(_size, chunk))
            chunk.append(row)
            size += own
    if chunk:
        yield chunk


class Backlog:
    def __init__(self, gaps: Gaps, generations: Generations, chunk_rows: int) -> None:
        self.generations = generations
        self.rows = len(gaps.snapshot)
        self._gaps = gaps
        self._chunk_rows = chunk_rows
        self._rounds = 0
        self._waiting: deque[Job] = deque()
        self._out = 0
        self._reading = True
        self._first_tries: Counter[str | None] = Counter()
        self._begin_round()
        self.spared_rows = self.done_rows  # kept from earlier commands, repeats, and those the reader settled

    def has_work(self) -> bool:
        """Whether a job waits to be taken."""
        while not self._waiting and self._reading:
            self._waiting.extend(itertools.islice(self._unread, 1))
            if not self._waiting:
                if self._out:
                    break
                self._reading = self._begin_round()
        return bool(self._waiting)

    def is_finished(self) -> bool:
        return not self._out and not self.has_work()

    def stop_reading(self) -> None:
        self._reading = False

    def take(self, *, idle: bool) -> Job | None:
        """The next job, unless it must run alone and the worker is not idle."""
        if not self.has_work() or (self._waiting[0].alone and not idle):
            return None
        self._out += 1
        return self._waiting.popleft()

    def give_back(self, job: Job) -> None:
        self._out -= 1
        self._waiting.appendleft(job)

    def save(self, outcome: Outcome) -> None:
        self.generations.save()  # first, so that no verdict is about a reply that was lost
        if outcome.part:
            self._gaps.verdicts.add(outcome.part)
        self._out -= 1
        self.done_rows += outcome.rows
        if self._first_tries.total() < _FIRST_ROWS:
            self._first_tries.update(outcome.first_tries)
            tried = self._first_tries.total()
            if 2 * (failed := tried - self._first_tries[None]) >= max(tried, _FIRST_ROWS):
                cause = next(reason for reason, _ in self._first_tries.most_common() if reason is not None)
                raise RunError(f"{failed} of the first {tried} rows failed, mostly with: {cause}")

    def suspect(self, jobs: Sequence[Job], cause: str, *, ailing: bool) -> None:
        """A worker was lost with these jobs. Narrow them down until the row at fault, if any, stands alone.

        A row that fails on an `ailing` worker, which has long finished nothing, is tried again at a resume.
        """
        rows = sum(len(job.tasks) for job in jobs)
        step = max(_SUSPECTS_PER_JOB, rows // _LONE_JOBS) if rows > _SUSPECTS_PER_JOB else 1
        for job in jobs:
            if job.alone and len(job.tasks) == 1:
                self._blame(job, cause, ailing=ailing)
                continue
            self._out -= 1
            # Ahead of other suspects: single healthy rows soon show whether the worker can finish anything.
            for start in reversed(range(0, len(job.tasks), step)):
                self._waiting.appendleft(replace(job, tasks=job.tasks[start : start + step], alone=True))

    def _blame(self, job: Job, cause: str, *, ailing: bool) -> None:
        if job.crashes + 1 < _CRASHES_TO_FAIL:
            self._out -= 1
            self._waiting.append(replace(job, crashes=job.crashes + 1))
            return
        (task,) = job.tasks
        reason = f"The row took its worker down twice, with no other row on it: {cause}"
        verdicts = dict.fromkeys(task.detectors, Verdict.unscored(Status.FAILED, reason, passing=ailing))
        read = dict.fromkeys(task.detectors)  # any of its columns may be at fault
        self.save(Outcome.of(job, [Result(task.position, task.row, verdicts, read=read)]))

    def _begin_round(self) -> bool:
        """Whether any row lacks a verdict. One of several equal rows is scored for them all.

        A later round has work only if a detector has read a column in which they differ, or if a reply that
        older verdicts were about was lost and came out otherwise.
        """
        first = self._rounds == 0
        lacking = self._gaps.find(redoing=first)
        keys = self._gaps.snapshot.keys("" if first else ALL_COLUMNS) if lacking.count else np.empty(0)
        chosen = {}
        for name, rows in lacking.rows.items():
            chosen[name] = np.zeros(self.rows, bool)
            places = np.flatnonzero(rows)
            chosen[name][places[np.unique(keys[places], return_index=True)[1]]] = True
        places = np.flatnonzero(np.any(list(chosen.values()), axis=0))
        self._rounds += 1
        if len(places) and self._rounds > _ROUNDS:
            raise RunError(f"the answers or sentences of {len(places):,} rows differ at every try")
        self.done_rows = self.rows - len(places)
        self._unread = self._jobs(self._tasks(places, chosen, lacking.tried))
        return bool(len(places))

    def _tasks(
        self, places: np.ndarray, chosen: Mapping[str, np.ndarray], tried: np.ndarray
    ) -> Iterator[Task]:
        snapshot = self._gaps.snapshot
        for block in snapshot.blocks:
            span = snapshot.span(block)
            own = places[slice(*places.searchsorted([span.start, span.stop]))]
            rows = snapshot.read(block) if len(own) else None
            for start in range(0, len(own), _ROWS_PER_READ):
                some = own[start : start + _ROWS_PER_READ]
                table = rows.take(some - span.start)  # type: ignore[union-attr]
                for place, row, key in zip(
                    some.tolist(), rows_of(table), table["key"].to_pylist(), strict=True
                ):
                    names = tuple(name for name, wanted in chosen.items() if wanted[place])
                    yield Task(place, row, names, bool(tried[place]), key)

    def _jobs(self, tasks: Iterator[Task]) -> Iterator[Job]:
        tasks, ahead = itertools.tee(tasks)
        for rows in chunks((task.row for task in ahead), self._chunk_rows):
            yield Job(list(itertools.islice(tasks, len(rows))), self._gaps.identities, sum(map(_size, rows)))


def _size(row: Row) -> int:
    texts = [row.question or "", row.answer or "", *(row.context or ()), *(row.samples or ())]
    texts += [message.content for message in row.history]
    return len("".join(texts).encode()) + (len(ascii(row.extra)) if row.extra else 0)
