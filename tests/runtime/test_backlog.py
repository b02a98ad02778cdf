"""How much work a worker is given at once, and what becomes of it when the worker is lost."""

from collections import deque
from dataclasses import replace

import pytest

from engine.plan.work import find_work
from engine.runtime.backlog import Backlog, Job, largest_chunk
from engine.settings import Settings
from tests.scripted import row


def left_by(jobs):
    backlog = Backlog.__new__(Backlog)
    backlog._waiting, backlog._out = deque(), len(jobs)
    backlog.suspect(jobs, "it died", ailing=False)
    assert backlog._out == 0
    return list(backlog._waiting)


@pytest.mark.parametrize(("jobs", "size", "losses"), [(22, 256, 3), (2, 256, 2), (1, 8, 1), (40, 2, 2)])
def test_a_lost_workers_rows_make_few_lone_jobs_and_one_at_fault_soon_stands_alone(jobs, size, losses):
    lone = left_by([Job(list(range(at * size, (at + 1) * size)), {}, 0) for at in range(jobs)])
    assert len(lone) <= 44
    assert sorted(task for job in lone if job.alone for task in job.tasks) == list(range(jobs * size))
    for _ in range(losses - 1):
        lone = left_by(lone[:1])
    assert {len(job.tasks) for job in lone} == {1}


@pytest.mark.parametrize(("first", "rows"), [(3, 16), (6, 8)])
def test_a_cpus_chunk_is_sized_by_the_samples_that_are_drawn_first(monkeypatch, first, rows):
    monkeypatch.setattr("engine.runtime.backlog.STEPS", (first, 8))
    work = find_work([row("Lima", "Where?")], Settings(detectors=("consensus",)))
    assert largest_chunk(1, replace(work, pairs=1), gpus=0) == rows
