"""How many jobs a worker is handed."""

from types import SimpleNamespace

import pytest

from engine.runtime.backlog import Job
from engine.runtime.driver import _OPEN_CALLS, Driver, Shift


def test_small_jobs_for_many_feeders_leave_a_worker_room_for_its_pulse_and_its_replies():
    job = Job([None], {}, 10)
    backlog = SimpleNamespace(rows=10**6, done_rows=0, take=lambda idle: job)
    driver = Driver(None, None, backlog, None, active_rows=512, stall_seconds=600)
    driver._seats, shift = 1, Shift(0, {}, set(), None, feeders=31)
    assert driver._next_job([job] * 1000, shift) is job
    assert driver._next_job([job] * (_OPEN_CALLS - 3), shift) is None


@pytest.mark.parametrize(("feeders", "jobs"), [(1, 8), (4, 32)])
def test_each_feeder_gets_its_share_of_long_rows(feeders, jobs):
    job = Job([None], {}, 4 * 2**20)
    backlog = SimpleNamespace(rows=10**6, done_rows=0, take=lambda idle: job)
    driver, held = Driver(None, None, backlog, None, active_rows=512, stall_seconds=600), []
    driver._seats = 1
    while driver._next_job(held, Shift(0, {}, set(), None, feeders=feeders)):
        held.append(job)
    assert len(held) == jobs
