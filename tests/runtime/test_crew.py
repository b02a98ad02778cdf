"""One worker's jobs on several real processes."""

import asyncio
import io
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil
import pyarrow.parquet as pq
import pytest

from engine.detectors.registry import read_sources
from engine.display import pace_in_words
from engine.errors import RunError
from engine.evidence.publications import Publication
from engine.evidence.toolbox import Toolbox
from engine.models.access import Queues
from engine.models.queues import GenerationQueue, Ledger, NliQueue
from engine.records import Passage, Row, Status, Unscorable
from engine.runtime.backlog import Job
from engine.runtime.crew import Crew
from engine.runtime.pace import Pace, busy_shares, mean_shares
from engine.runtime.pipeline import Pipeline, Task
from engine.settings import Settings
from scripts.loopback_cluster import loopback_cluster
from tests.commands import OBEDIENT, ROOT, manifest, scores, start, wait_until, write_rows
from tests.scripted import Scorer, Script

SECRET = "hunter2-hunter2"
THOROUGH = """
from engine import Use, Verdict, detector
from engine.evidence.publications import Citation

@detector(uses=(Use.JUDGE, Use.NLI, Use.RETRIEVAL, Use.TOOLS))
async def thorough(row, models, *, api_key: str = ""):
    if "leak" in row.answer:
        raise KeyError(api_key)
    reply = await models.judge.ask(row.answer)
    (passage,) = await models.search(row, reply, 1)
    nli = await models.nli_pairs([(passage.text, row.answer)])
    _, match = await models.tools.look_up(Citation(title="On Mills"))
    return Verdict(nli.entailment.item(), details={"reply": reply, "match": match.score})
"""
# The worker's own process takes on help at once, and holds its rows until that has come.
SPREAD = """
import asyncio, os, sys, time
from pathlib import Path
from engine import Verdict, detector
from engine.runtime import crew

crew._BUSY_ALONE, crew._LOOK_SECONDS = 0, 0.1
folder, is_feeder = Path({folder!r}), sys.argv[0] == "-c"

@detector(uses=())
async def spread(row, models):
    if is_feeder:
        (folder / "helped").touch()
        if row.extra["do"] and not (folder / "hung").exists():
            (folder / "pids").write_text(f"{{os.getppid()}} {{os.getpid()}}")
            (folder / "pids").rename(folder / "hung")
            time.sleep(600)
    while not (folder / "helped").exists():
        await asyncio.sleep(0.2)
    return Verdict(float(len(row.answer)), details={{"pid": os.getpid(), "is_feeder": is_feeder}})
"""


class Unsendable(Exception):
    def __init__(self):
        super().__init__("the line is dead")
        self.connection = threading.Lock()


class Refused(Unscorable):
    def __init__(self):
        super().__init__(Status.TOO_LONG, "It is refused.")


class Library:
    async def search(self, query, count):
        return [Passage("1", "", f"About {query}")]


def reply(prompt, _):
    if "refuse" in prompt:
        raise Refused
    if "break" in prompt:
        raise Unsendable
    return prompt.upper()


def job(name, *answers, do=None):
    rows = [Row("1", "1", "", answer=answer, extra={"do": do}) for answer in answers]
    return Job([Task(n, row, (name,), key=bytes(16)) for n, row in enumerate(rows)], {name: ""}, 0)


def verdicts(outcome):
    return pq.read_table(io.BytesIO(outcome.part)).to_pylist()


def with_crew(pipeline, test, stall_seconds=600):
    async def main():
        await test(Crew(pipeline, Ledger(), 0, stall_seconds))

    before = psutil.Process().children()
    try:
        asyncio.run(main())
    finally:
        for child in set(psutil.Process().children()) - set(before):
            with suppress(psutil.NoSuchProcess):
                child.kill()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_other_processes_give_the_same_verdicts_and_share_the_workers_models(tmp_path, caplog):
    (tmp_path / "mine.py").write_text(THOROUGH)
    names = (f"{tmp_path / 'mine.py'}:thorough",)
    settings = Settings(names, nli_model="nli", options={"thorough.api_key": SECRET})
    judge, scorer = Script(reply), Scorer(lambda premise, claim: (1 / len(premise), 0.1, 0.1))
    queues = Queues(
        {"judge": GenerationQueue(judge, "judge")},
        {"nli_model": {"nli": NliQueue(scorer)}},
        tools=Toolbox((Publication("On Mills", "", (), "1"),)),
        retriever=Library(),
    )
    pipeline = Pipeline(settings, queues, read_sources(names))
    (tmp_path / "mine.py").unlink()  # as on another node
    work = job("thorough", "It is a mill.", "They refuse it.", "They break it.", "They leak it.")

    async def test(crew):
        alone = verdicts(await crew.score(work))
        assert [row["status"] for row in alone] == ["ok", "too_long", "failed", "failed"]
        assert alone[2]["reason"] == "Unsendable: the line is dead"
        assert crew.effort().lending is None
        await crew.grow(2)
        caplog.clear()
        assert list(map(verdicts, await asyncio.gather(crew.score(work), crew.score(work)))) == [alone] * 2
        await asyncio.gather(*(crew.score(job("thorough", "It is new.")) for _ in range(2)))
        assert sum("It is new." in str(request.prompt) for request in judge.requests) == 1
        await crew.catch_up()
        assert (crew.tab().rows, crew.tab().split["rows"], crew.effort().feeders) == (14, 14, 2)
        assert 0 < crew.effort().lending <= 1

    with caplog.at_level("INFO", "engine"):
        with_crew(pipeline, test)
    assert "the first row to fail with KeyError" in caplog.text
    assert SECRET not in caplog.text


def test_a_stop_returns_the_rows_that_another_process_has_finished():
    work = job("obedient", "It is done.", "It waits.")
    work.tasks[1].row.extra["do"] = "sleep 600"

    async def test(crew):
        await crew.grow(1)
        scoring = asyncio.create_task(crew.score(work))
        while not crew.tab().rows:
            await asyncio.sleep(0.05)
        await crew.stop()
        assert [row["score"] for row in verdicts(await scoring)] == [11]

    with_crew(Pipeline(Settings((OBEDIENT,)), Queues()), test)


def test_a_process_that_hangs_or_dies_is_the_workers_fault_however_well_the_others_do():
    async def test(crew):
        await crew.grow(2)
        hung = asyncio.create_task(crew.score(job("obedient", "It hangs.", do="hang")))
        with pytest.raises(RunError, match="no progress for 1 s"):
            while True:
                await asyncio.sleep(0.05)
                assert (await crew.score(job("obedient", "It works."))).rows == 1
                crew.tab()
        with pytest.raises(RunError, match="one of its processes ended"):
            await crew.score(job("obedient", "It dies.", do="crash"))
        hung.cancel()

    with_crew(Pipeline(Settings((OBEDIENT,)), Queues()), test, stall_seconds=1)


def test_a_worker_whose_help_cannot_start_says_so_and_goes_on_alone(monkeypatch, caplog):
    monkeypatch.setattr("engine.runtime.crew._PROGRAM", "raise SystemExit(1)")

    async def test(crew):
        await crew.grow(2)
        assert (await crew.score(job("obedient", "It works."))).rows == crew.tab().rows == 1

    with_crew(Pipeline(Settings((OBEDIENT,)), Queues()), test)
    assert "a process failed to start" in caplog.text


def test_a_hung_process_ends_when_its_worker_is_killed():
    code = (
        "import asyncio\nfrom tests.runtime.test_crew import *\n"
        "async def test(crew):\n"
        "    await crew.grow(1)\n"
        "    hung = asyncio.create_task(crew.score(job('obedient', 'It hangs.', do='hang')))\n"
        "    await asyncio.sleep(1)\n"
        "    print(psutil.Process().children()[0].pid, flush=True)\n"
        "    os.kill(os.getpid(), signal.SIGKILL)\n"
        "with_crew(Pipeline(Settings((OBEDIENT,)), Queues()), test)"
    )
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stdout=subprocess.PIPE) as worker:
        pid = int(worker.stdout.readline())
    deadline = time.monotonic() + 10
    while not is_gone(pid):
        assert time.monotonic() < deadline, os.kill(pid, signal.SIGKILL)
        time.sleep(0.05)


def test_a_gpu_worker_spreads_over_its_cores_and_its_death_loses_no_row(tmp_path):
    (tmp_path / "mine.py").write_text(SPREAD.format(folder=str(tmp_path)))
    rows, out = write_rows(tmp_path / "rows.jsonl", 700, lambda n: "hang" * (n == 699)), tmp_path / "out"
    with loopback_cluster(cores=2, gpus=1) as cluster:
        flags = ["--input", rows, "--out", out, "--detectors", f"{tmp_path / 'mine.py'}:spread"]
        run = start(*flags, "--ray-address", cluster.address, "--gpus-per-worker", 1, "--chunk-rows", 32)
        try:
            wait_until((tmp_path / "hung").exists, run)
            worker, feeder = map(int, (tmp_path / "hung").read_text().split())
            wait_until(lambda: len(list(out.glob("verdicts/*.parquet"))) >= 18, run)
            os.kill(worker, signal.SIGKILL)
            assert run.wait(300) == 0, run.stderr.read()
        finally:
            run.kill()
        assert is_gone(feeder)
    assert [row["score"] for row in scores(out)] == [n + 10 for n in range(700)]
    assert any('"is_feeder": true' in row["details"] for row in scores(out))
    assert manifest(out)["stages"]["write"]["rows"] == 700
    assert manifest(out)["worker_details"][0]["feeders"] == 2


def test_the_summary_says_how_busy_each_part_was_and_which_held_the_others_back():
    local, served = Script(reply), Script(reply)
    local.seconds, served.seconds, served.backend = 2.0, 16.0, "served"
    writers = {"generator": GenerationQueue(local, "a"), "judge": GenerationQueue(served, "b")}
    queues = Queues(writers, {"nli_model": {"nli": NliQueue(Scorer(None))}})
    busy = busy_shares(queues, {"nli": {"seconds": 3.0}}, seconds=10, calls_at_once=16)
    assert pace_in_words(Pace(busy | {"host": 0.95}, 4)).startswith(
        "Busy: scorer 30%, generator 20%, server 10%, host code on 4 cores a worker 95%. The host code held"
    )
    assert pace_in_words(Pace(busy | {"scorer": 0.9}, 1)).endswith("The scorer set the pace.")
    assert Pace(busy, 1).limit is None
    workers = mean_shares([{"scorer": 0.9}, {"scorer": 0.9, "lender": 0.9}], [1, 8])
    assert "the models' process 80%. The models' process could not" in pace_in_words(Pace(workers, 9))


def test_no_feeder_is_taken_on_beyond_a_containers_memory(monkeypatch):
    monkeypatch.setattr("engine.runtime.crew._LOOK_SECONDS", 0.01)
    monkeypatch.setattr("engine.runtime.crew._BUSY_ALONE", 0)
    monkeypatch.setattr("ray._private.utils.get_used_memory", lambda: 2**30)
    wanted = []

    async def grown_within(limit):
        monkeypatch.setattr("ray._private.utils.get_system_memory", lambda: limit * 2**30)
        crew = Crew(Pipeline(Settings((OBEDIENT,)), Queues()), Ledger(), 2, 600)
        crew.grow = lambda count: asyncio.sleep(600, wanted.append((limit, count)))
        await asyncio.sleep(0.2)

    for limit in (4, 6):
        asyncio.run(grown_within(limit))
    assert wanted == [(6, 2)]
