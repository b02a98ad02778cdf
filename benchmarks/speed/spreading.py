"""One timed pass of a whole worker, on all the cores that this process may use."""

import asyncio
import json
import os
import sys
import time

from benchmarks.speed.feeding import job_of, loaded_pipeline, tasks_of
from engine.models.queues import Ledger
from engine.runtime.backlog import Job
from engine.runtime.crew import Crew
from engine.runtime.memory import collect_seldom
from engine.runtime.pipeline import Pipeline

_CHUNK_ROWS = 64  # so that the feeders finish together, as in a long run
_ACTIVE_CHUNKS = 4  # for each core
_LEAST_ROWS = 3000  # in a shorter pass, one feeder idles for a fair part of it while the other ends


async def measure(pipeline: Pipeline, jobs: list[Job]) -> dict[str, float]:
    """After a first pass, which leaves out each process's start and its first sight of the common words."""
    cores = len(os.sched_getaffinity(0))
    crew, room = Crew(pipeline, Ledger(), 0, stall_seconds=600), asyncio.Semaphore(_ACTIVE_CHUNKS * cores)
    if cores > 1:
        await crew.grow(cores)

    async def score(job: Job) -> int:
        async with room:
            outcome = await crew.score(job)
        if reason := next(filter(None, outcome.first_tries), None):
            raise SystemExit(f"a row failed: {reason}")
        return outcome.rows

    rows = sum(await asyncio.gather(*map(score, jobs)))
    started, worked = time.perf_counter(), time.process_time()
    rows = sum(await asyncio.gather(*map(score, jobs * -(-_LEAST_ROWS // rows))))
    return {"rate": rows / (time.perf_counter() - started), "own": (time.process_time() - worked) / rows}


def main() -> None:
    detector, records = json.load(sys.stdin)
    pipeline = loaded_pipeline(detector)
    collect_seldom()
    print(
        json.dumps(
            asyncio.run(measure(pipeline, list(map(job_of, tasks_of(records, detector, _CHUNK_ROWS)))))
        )
    )
