"""What a worker does with its rows: answer, split, and run every row's detectors at once."""

import asyncio
import errno
import json
import logging
import time
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, replace

from engine.detectors.registry import find_detectors
from engine.errors import RunError
from engine.models.access import Models, Queues, Use
from engine.models.queues import Ledger
from engine.plan.survey import row_language
from engine.records import Result, Row, Sentence, Status, Unscorable, Verdict
from engine.roles import ROLES
from engine.runtime.watching import WatchedColumns
from engine.settings import Settings
from engine.store.hiding import scrubbed
from engine.text.sentences import locate_sentences, nothing_to_check, split_answer

log = logging.getLogger(__name__)

_ROWS_PER_TURN = 16  # split before the event loop lets the models have their requests
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


@dataclass(frozen=True, slots=True)
class Task:
    position: int
    row: Row
    detectors: tuple[str, ...]  # those that the row still lacks
    retry: bool = False  # an earlier command left a verdict for it
    key: bytes = b""  # under which its verdicts are saved


def pieces_of(row: Row) -> tuple[Sentence, ...]:
    if row.given_sentences is None:
        return split_answer(row.answer or "", cut_off=row.cut_off)
    return locate_sentences(row.answer or "", row.given_sentences)


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _DISK_FULL


class Pipeline:
    def __init__(
        self, settings: Settings, queues: Queues, sources: Mapping[str, bytes] | None = None
    ) -> None:
        self.queues = queues
        self.settings = settings
        self.sources = sources
        self._detectors = find_detectors(settings.detectors, settings.options, sources)
        self._traced: set[type] = set()
        self._rows = 0
        self._split_seconds = 0.0
        self._ready_at = self._model_stages()  # warming up is no part of the run

    def backends(self) -> tuple[set[str], str | None]:
        """The NLI backends and the generator's that are in use."""
        generator = next((queue.generator.backend for queue in self.queues.writers.values()), None)
        return {
            queue.scorer.backend for queue in self.queues.scorers.get("nli_model", {}).values()
        }, generator

    def stages(self) -> dict[str, dict[str, float]]:
        """Counts and seconds so far. The stages overlap in time."""
        stages = {
            stage: {name: value - self._ready_at[stage][name] for name, value in counts.items()}
            for stage, counts in self._model_stages().items()
        }
        if self.queues.server:  # its first call is billed too
            stages["server"] = {"tokens": self.queues.server.tokens}
        return {"split": {"rows": self._rows, "seconds": self._split_seconds}, **stages}

    async def score(self, tasks: list[Task], ledger: Ledger, results: list[Result]) -> None:
        """Append each result as it finishes, so that a cancelled call keeps those."""

        async def score_one(task: Task) -> None:
            results.append(await self._score(task, ledger))

        try:
            async with asyncio.TaskGroup() as group:
                for count, task in enumerate(tasks, 1):
                    group.create_task(score_one(task))
                    if count % _ROWS_PER_TURN == 0:
                        await asyncio.sleep(0)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _score(self, task: Task, ledger: Ledger) -> Result:
        row = task.row
        if not row.pieces:
            row = replace(row, language=row_language(row), records=())
            try:
                row = await self._prepare(row, ledger)
            except Exception as error:
                return Result(task.position, row, dict.fromkeys(task.detectors, self._blame(error)))
        wrote = task.row.answer is None
        views = [
            Models(self.queues, self.settings, ledger, row.language, wrote_answer=wrote)
            for _ in task.detectors
        ]
        extras = [WatchedColumns(row.extra) for _ in task.detectors]
        calls = [
            self._detect(name, replace(row, extra=extra), models)
            for name, extra, models in zip(task.detectors, extras, views, strict=True)
        ]
        verdicts = [await calls[0]] if len(calls) == 1 else await asyncio.gather(*calls)
        drawn = {
            n: v.generated_samples for n, v in zip(task.detectors, views, strict=True) if v.generated_samples
        }
        return Result(
            task.position,
            replace(row, samples=max(drawn.values(), key=len)) if drawn else row,
            dict(zip(task.detectors, verdicts, strict=True)),
            frozenset(drawn),
            {name: extra.read for name, extra in zip(task.detectors, extras, strict=True)},
        )

    async def _prepare(self, row: Row, ledger: Ledger) -> Row:
        if row.status is not Status.OK:
            raise Unscorable(row.status, row.reason or "")
        if row.answer is None:
            reply = await Models(self.queues, self.settings, ledger, row.language).answer(row)
            row = replace(row, answer=reply.text, generated=True, cut_off=reply.cut_off)
        started = time.thread_time()
        pieces = pieces_of(row)
        self._split_seconds += time.thread_time() - started
        self._rows += 1
        return replace(row, pieces=pieces)

    async def _detect(self, name: str, row: Row, models: Models) -> Verdict:
        unchecked = nothing_to_check(row.pieces)
        if unchecked and not (row.pieces and Use.WHOLE_ANSWER in self._detectors[name].uses):
            return Verdict.unscored(*unchecked)
        try:
            verdict = await self._detectors[name].method(row, models)
            if not isinstance(verdict, Verdict):
                raise TypeError(f"{name} returned a {type(verdict).__name__}, not a Verdict")
            for values in (verdict.sentence_scores, verdict.evidence, verdict.spans):
                if values and len(values) != len(row.sentences):
                    raise ValueError(f"{name} ruled on {len(values)} of {len(row.sentences)} sentences")
            if any(end > len(row.answer or "") for spans in verdict.spans for _, end in spans):
                raise ValueError(f"{name} marked words beyond the end of the answer")
            if verdict.details:
                json.dumps(dict(verdict.details), allow_nan=False, ensure_ascii=False).encode()
        except Exception as error:
            verdict = self._blame(error)
        if (models.generated_samples or row.samples) and not models.samples_are_own(row):
            verdict = replace(verdict, details={"own_samples": False, **verdict.details})  # for reading back
        return verdict

    def _blame(self, error: Exception) -> Verdict:
        """Put an error down to the row, unless it is the worker's or the machine's."""
        if isinstance(error, RunError) or is_disk_full(error):
            raise error
        if isinstance(error, Unscorable):
            return Verdict.unscored(error.status, error.reason, passing=error.status is Status.FAILED)
        if type(error) not in self._traced:
            self._traced.add(type(error))
            trace = scrubbed("".join(traceback.format_exception(error)), self.settings)
            log.info("the first row to fail with %s:\n%s", type(error).__name__, trace)
        reason = scrubbed(f"{type(error).__name__}: {error}", self.settings)
        return Verdict.unscored(Status.FAILED, reason, passing=True)

    def _model_stages(self) -> Mapping[str, Mapping[str, float]]:
        stages: dict[str, dict[str, float]] = {}
        if writers := self.queues.language_models:
            stages["generate"] = {
                "requests": sum(queue.requests for queue in writers),
                "tokens": sum(queue.generator.tokens for queue in writers),
                "seconds": sum(queue.generator.seconds for queue in writers),
            }
        for role, queues in self.queues.scorers.items():
            counts = stages.setdefault(ROLES[role].loader.stage, {})
            for name in ("pairs", "tokens", "seconds"):
                counts[name] = counts.get(name, 0) + sum(getattr(own.scorer, name) for own in queues.values())
        return stages
