"""What `engine.run` prints: the plan, progress, and the closing summary."""

import heapq
import itertools
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc
import rich.progress
from rich.console import Console
from rich.text import Text

from engine.analysis.marks import marks_in
from engine.console import one_line, say
from engine.detectors.grounding.checker import weights_for
from engine.detectors.registry import built_in_names, find_detectors
from engine.plan.evidence import index_folder
from engine.plan.survey import origin_of
from engine.plan.work import Work
from engine.records import Row, Status
from engine.roles import Use
from engine.runtime.batch import Batch, Progress
from engine.runtime.pace import Pace
from engine.runtime.tally import Tally
from engine.settings import Settings
from engine.store.hiding import without_secrets
from engine.store.manifest import Manifest
from engine.store.scores import SCORES

log = logging.getLogger("engine.display")

_PREVIEW_ROWS = 3
_PREVIEW_ORIGINS = 8
_PREVIEW_REACH = 1000
_SUSPECTS = 8
_WIDTH = 160
_BEFORE_MARK = 50  # characters, where a sentence is too long to show from its start
_PLAIN_SECONDS = 20
_ALIKE_SHARE = 0.8
_LIMITS = {
    "scorer": "The scorer set the pace.",
    "generator": "The generator set the pace.",
    "server": "The server set the pace; raise --concurrency if it allows more.",
    "host": "The host code held the models back; a long run on GPUs gains from more cores for each.",
    "lender": "The models' process could not serve its feeders faster; more cores would not help.",
    "driver": "Reading and saving rows held the models back; use a faster disk, or several runs.",
    None: "No part was the limit alone: the models took turns, or waited for rows, searches or tools.",
}


def show_detectors(names: Sequence[str]) -> None:
    for found in find_detectors(names or built_in_names(), {}).values():
        say(f"{found.name:<21}{found.summary}")
        say(f"{'':<21}uses: {', '.join(found.uses) or 'no model'}")
        for key, option in found.options.items():
            say(f"{'':<21}--option {found.name}.{key}={option.default}  ({option.describe()})")


def show_plan(batch: Batch) -> None:
    plan, work, placement, survey = batch.plan, batch.work, batch.placement, batch.work.survey
    settings = plan.settings
    for line in batch.source.describe():
        _item("Input", line)
    _item("Answers", f"{survey.rows:,}")
    if any(survey.origins):
        origins = (
            f"{count:,} from {origin}" if origin else f"{count:,} with none"
            for origin, count in survey.origins.items()
        )
        _item("Sources", "; ".join(origins))
    if survey.invalid:
        _item("Invalid", f"{survey.invalid:,}; the first: {survey.first_invalid}")
    if work.subset_detectors:
        _item("Detectors", "grounding for the rows that have a source, consensus for the others")
    else:
        _item("Detectors", ", ".join(work.detectors))
    if "generator" in plan.writers:
        _item(
            "Generator",
            f"{settings.generator} on {settings.base_url or settings.generator_backend}; "
            f"at most {settings.max_tokens} tokens, seed {settings.seed}",
        )
    for role, model in plan.writers.items():
        if role != "generator":
            _item(role.capitalize(), model.name)
    if work.samples:
        _item("Samples", _samples(batch.manifest, work, settings))
    if server := plan.endpoint:
        cap = f"{server.token_cap:,} tokens in all" if server.token_cap else "no cap on tokens"
        _item("Server", f"{server.url}; {server.concurrency} calls at once for each worker; {cap}")
    if plan.retrieval and (corpus := plan.retrieval.corpus):
        index = index_folder(corpus)
        _item("Corpus", f"{corpus.path}; {'indexed in' if index.is_dir() else 'to be indexed into'} {index}")
    if plan.retrieval and plan.retrieval.search_url:
        _item("Web search", f"{plan.retrieval.search_url}, which is sent the answers' claims")
    for found in work.detectors.values():
        if found.values:
            values = without_secrets({f"{found.name}.{key}": value for key, value in found.values.items()})
            _item("Options", ", ".join(f"{path}={value}" for path, value in values.items()))
    for role, scorers in plan.scorers.items():
        names = ", ".join(scorer.name for scorer in scorers.values())
        if role == "nli_model":
            precision = "" if settings.nli_precision == "auto" else f", in {settings.nli_precision}"
            _item("NLI", f"{names}; backend {settings.nli_backend}{precision}")
        else:
            _item(role.capitalize(), names)
    if Use.CHECKER in work.uses:
        for name in sorted({settings.model_for("nli_model", Use.CHECKER, one) for one in survey.languages}):
            how = (
                "learned weights on"
                if weights_for(name)
                else "no learned weights; the class probabilities of"
            )
            _item("Checker", f"{how} {name}")
    forced = f"{work.forced:,} answers to read for their token probabilities, " if work.forced else ""
    most = "up to " if work.growing and work.samples else ""
    forced += "the replies to the detectors' own prompts, " if work.checks else ""
    _item(
        "Work",
        f"{most}{work.answers + work.samples:,} generations, {forced}about {work.pairs:,} NLI pairs if every "
        f"sentence meets every sample, about {work.disk_bytes / 1e6:,.1f} MB of disk before compression",
    )
    each = f"cores each: {placement.cores}; GPUs each: {placement.gpus}"
    _item("Workers", f"{placement.workers}; {each}; rows in a chunk: {batch.manifest.chunk_rows}")
    _item("Folder", str(batch.execution.out))
    if placement.shortfall:
        say(placement.shortfall)
    if batch.kept_rows:
        _item("Kept", f"{batch.kept_rows:,} of the answers, whose scores the folder holds")
    for notice in batch.notices:
        say(f"Note: {notice}.")


def show_first_rows(rows: Iterator[Row]) -> None:
    """And after those, the first that has its source in each other place."""
    shown: set[str | None] = set()
    for place, row in enumerate(itertools.islice(rows, _PREVIEW_REACH)):
        if place >= _PREVIEW_ROWS and (origin_of(row) in shown or len(shown) == _PREVIEW_ORIGINS):
            continue
        shown.add(origin_of(row))
        say(f"\nRow {one_line(row.id, _WIDTH)}")
        fields = {
            "history": [f"{message.role}: {message.content}" for message in row.history],
            "question": row.question,
            "answer": "(to be generated)" if row.answer is None and row.status is Status.OK else row.answer,
            "source": _source(row),
            "context": row.context,
            "samples": row.samples,
            "sentences": row.given_sentences,
            "reference": row.references,
            "label": None if row.label is None else f"{row.label:g} (1 is hallucinated)",
            "other": [f"{name}={value}" for name, value in row.extra.items()],
            str(row.status): row.reason,
        }
        for name, value in fields.items():
            if isinstance(value, str):
                _item(f"  {name}", one_line(value, _WIDTH))
            elif value:
                _item(f"  {name}", one_line(f"({len(value)}) {' | '.join(value)}", _WIDTH))


def _source(row: Row) -> str:
    if not row.has_source:
        return "none found"
    nothing = row.context is not None and not "".join(row.context).strip()
    return (row.context_from or "the chat") + ", where nothing was retrieved" * nothing


@contextmanager
def progress_display(total: int) -> Iterator[Callable[[Progress], None]]:
    """A bar on a terminal; elsewhere, a plain line now and then."""
    console = Console(stderr=True)
    if console.is_terminal:
        columns = (rich.progress.BarColumn(), rich.progress.TextColumn("{task.description}"))
        bar = rich.progress.Progress(*columns, console=console, refresh_per_second=4)
        task = bar.add_task("", total=total)

        def update(progress: Progress) -> None:
            bar.update(task, completed=progress.rows, description=_rates(progress, total))
            bar.start()

        try:
            yield update
        finally:
            bar.stop()
        return
    printed_at, printed_rows = time.monotonic(), None

    def print_line(progress: Progress) -> None:
        nonlocal printed_at, printed_rows
        if printed_rows != total and (
            progress.rows == total or time.monotonic() - printed_at > _PLAIN_SECONDS
        ):
            console.out(_rates(progress, total), highlight=False)
            printed_at, printed_rows = time.monotonic(), progress.rows

    yield print_line


class Suspects:
    """The highest-scoring sentences, one from each answer, kept while the scores stream past."""

    def __init__(self) -> None:
        self._worst: list[tuple[float, str, str, list[tuple[int, int]], str]] = []  # a heap

    def watch(self, batch: pa.RecordBatch) -> None:
        sentences = pc.list_flatten(batch["sentences"])
        floor = self._worst[0][0] if len(self._worst) == _SUSPECTS else -float("inf")
        above = pc.greater(sentences.field("score"), floor)
        owners = pc.list_parent_indices(batch["sentences"]).filter(above)
        columns = ["id", "question", "sentences", "generated"]
        for row in batch.take(pc.unique(owners)).select(columns).to_pylist():
            scored = (sentence for sentence in row["sentences"] if sentence["score"] is not None)
            worst = max(scored, key=lambda sentence: sentence["score"])
            name = row["id"] + ", a generated answer" * bool(row["generated"])
            entry = worst["score"], name, worst["text"], marks_in(worst), row["question"] or ""
            heapq.heappush(self._worst, entry)
            if len(self._worst) > _SUSPECTS:
                heapq.heappop(self._worst)

    def show(self) -> None:
        if self._worst:
            legend = ", with the words at fault in [[ ]]" * any(marks for *_, marks, _ in self._worst)
            say(f"\nThe most suspect sentences{legend}:")
        console = Console(soft_wrap=True)
        for score, row_id, text, marks, question in sorted(self._worst, reverse=True):
            line = Text(f"{score:6.2f}  {_bracketed(text, marks)}")
            if marks:
                line.highlight_regex(r"\[\[.*?(?:\]\]|$)", "bold red")
            console.print(line)
            say(f"        {one_line(f'[{row_id}] {question}', _WIDTH)}")


def show_summary(batch: Batch, tally: Tally) -> None:
    statuses = batch.manifest.statuses
    counts = ", ".join(f"{statuses[status]:,} {status}" for status in Status if status in statuses)
    say(f"\n{batch.manifest.rows:,} answers: {counts}. Scores are in {batch.execution.out / SCORES}")
    if batch.work.answers:
        say(f"{batch.work.answers:,} answers were written by the generator; the column generated marks them.")
    if batch.kept_rows:
        say(f"The run kept {batch.kept_rows:,} of them from the folder, and did not score those again.")
    for reason, count in tally.lacks.most_common():
        say(f"{count:,} could not be checked. {reason}")
    if batch.pace and (batch.plan.checkpoints or batch.plan.endpoint):
        say(pace_in_words(batch.pace))
    if tally.failed:
        log.warning(
            "a detector failed on %d of %d rows, mostly with: %s",
            tally.failed,
            tally.rows,
            tally.commonest_failure(),
        )
    if tally.sample_sets and tally.alike_sample_sets >= _ALIKE_SHARE * tally.sample_sets:
        log.warning(
            "in %d of %d rows all samples are the same, which looks like perfect confidence; "
            "check that they were drawn at a temperature above 0",
            tally.alike_sample_sets,
            tally.sample_sets,
        )


def pace_in_words(pace: Pace) -> str:
    names = {"host": f"host code on {pace.feeders} {'core' if pace.feeders == 1 else 'cores'} a worker"}
    names["lender"] = "the models' process"
    shares = ", ".join(f"{names.get(part, part)} {share:.0%}" for part, share in pace.busy.items())
    return f"Busy: {shares}. {_LIMITS[pace.limit]}"


def _bracketed(text: str, marks: Sequence[tuple[int, int]]) -> str:
    """One line, which starts late enough in a long sentence to show its first mark."""
    for start, end in reversed(marks):
        text = f"{text[:start]}[[{text[start:end]}]]{text[end:]}"
    if marks and marks[0][1] + len("[[]]") >= _WIDTH and marks[0][0] > _BEFORE_MARK:
        text = "…" + text[marks[0][0] - _BEFORE_MARK :]
    return one_line(text, _WIDTH)


def _samples(manifest: Manifest, work: Work, settings: Settings) -> str:
    if manifest.sampler_is_proxy:
        whose = "not known to have written the answers"
        hint = ". Where it cannot tell, consensus gives no score; if it wrote them, add --same-model"
    else:
        whose, hint = "as the model that wrote the answers", "; if it did not, add --no-same-model"
    line = f"{'up to ' * work.growing}{settings.drawn_samples} a prompt from {manifest.sampler}, {whose}"
    return line + hint * (work.samples_given and Use.GROWING_SAMPLES in work.uses)


def _item(name: str, text: str) -> None:
    say(f"{name:<12}{text}")


def _rates(progress: Progress, total: int) -> str:
    rows = f"{progress.rows:,}/{total:,} rows"
    if not progress.seconds:
        return f"{rows}, starting the workers"
    fresh, seconds = progress.rows - progress.kept_rows, progress.seconds
    left = timedelta(seconds=round((total - progress.rows) * seconds / fresh)) if fresh else "?"
    rates = f"{progress.pairs / seconds:,.1f} pairs/s, {progress.tokens / seconds:,.0f} tokens/s"
    return f"{rows}, {rates}, {left} left"
