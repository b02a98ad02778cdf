"""How many samples `consensus` draws, and whose it takes them for."""

import asyncio
from concurrent.futures import Future

import pytest

from engine.inputs.source import Reading, open_records
from engine.models.access import Models, Queues
from engine.models.queues import GenerationQueue, Ledger, NliQueue
from engine.records import Generation, Lacking
from engine.runtime.pipeline import Pipeline, Task
from engine.settings import Settings
from engine.store.manifest import Manifest
from engine.store.scores import ScoreTable
from tests.scripted import ENTAILED, Scorer, row

QUESTION = "What is the capital of Peru?"
SURE, WRONG, TORN = ["Lima"] * 10, ["Cusco"] * 10, ["Lima", "Cusco"] * 5
GUESSES = ["Cusco", "Piura", "Tacna", "Puno", "Ica", "Huaraz", "Iquitos", "Tumbes", "Jauja", "Nazca"]


def stated(city):
    return f"The capital of Peru is {city}."


class Writer:
    """Its greedy answer is Lima. Sample i, which has the first sample's seed plus i, names city i."""

    backend, tokens, seconds = "script", 0, 0.0

    def __init__(self, cities):
        self.cities, self.first, self.drawn = cities, None, []

    def submit(self, request):
        names = ["Lima"]
        if request.temperature:
            self.first = self.first or request.seed
            places = range(request.seed - self.first, request.seed - self.first + request.count)
            self.drawn += places
            names = [self.cities[place] for place in places]
        future = Future()
        future.set_result(tuple(Generation(stated(name)) for name in names))
        return future


def scored(writer, answer=None, detectors=("consensus",), ledger=None, generated=False, **settings):
    queue = GenerationQueue(writer, "model")
    scorer = Scorer(lambda premise, claim: ENTAILED if premise == claim else ENTAILED[::-1])
    queues = Queues({"generator": queue, "sampler": queue}, {"nli_model": {"nli": NliQueue(scorer)}})
    pipeline, results = Pipeline(Settings(detectors, nli_model="nli", **settings), queues), []
    task = Task(0, row(answer, QUESTION, generated=generated), detectors)
    asyncio.run(pipeline.score([task], ledger or Ledger(), results))
    return results[0]


@pytest.mark.parametrize(("cities", "count"), [(SURE, 4), (WRONG, 4), (GUESSES, 4), (TORN, 10)])
def test_more_samples_are_drawn_only_while_the_verdict_is_in_doubt(cities, count):
    result = scored(writer := Writer(cities))
    assert writer.drawn == list(range(count))
    assert len(result.row.samples) == result.verdicts["consensus"].details["samples"] == count


@pytest.mark.parametrize("count", [2, 10])
def test_a_chosen_number_of_samples_is_drawn_whole(count):
    assert len(scored(Writer(SURE), samples=count).row.samples) == count


@pytest.mark.parametrize("first", [("consensus",), ("selfcheck_ngram",), ("consensus", "selfcheck_ngram")])
def test_a_baseline_gets_its_ten_samples_and_none_is_drawn_twice_in_any_order(first):
    writer, ledger = Writer(SURE[:4] + GUESSES), Ledger()
    scored(writer, detectors=first, ledger=ledger)
    both = scored(writer, detectors=("consensus", "selfcheck_ngram"), ledger=ledger)
    assert writer.drawn == list(range(10))
    assert both.row.samples == tuple(map(stated, writer.cities[:10]))
    assert both.verdicts["consensus"] == scored(Writer(writer.cities)).verdicts["consensus"]


def test_blank_first_samples_lead_to_more():
    writer = Writer(SURE)
    submit = writer.submit

    def blank_at_first(request):
        future = submit(request)
        if len(writer.drawn) == 4:
            (future := Future()).set_result((Generation(" "),) * 4)
        return future

    writer.submit = blank_at_first
    assert scored(writer).verdicts["consensus"].details["samples"] == 6


@pytest.mark.parametrize(
    ("answer", "settings", "own"),
    [
        (None, {}, True),
        (None, {"sampler": "other"}, False),
        (stated("Lima"), {}, False),
        (stated("Lima"), {"generated": True}, False),  # read back from another run's scores
        (stated("Lima"), {"same_model": True}, True),
        (stated("Lima"), {"base_url": "http://127.0.0.1:9"}, True),
        (stated("Lima"), {"base_url": "http://127.0.0.1:9", "same_model": False}, False),
    ],
)
def test_guesses_count_against_an_answer_only_if_they_are_its_own_models(answer, settings, own):
    verdict = scored(Writer(GUESSES), answer, **settings).verdicts["consensus"]
    assert verdict.details["own_samples"] == own
    assert verdict.score >= 0.5 if own else (verdict.score, verdict.reason) == (None, Lacking.KNOWLEDGE)


@pytest.mark.parametrize(
    ("cities", "count", "flagged"), [(SURE, 4, False), (WRONG, 10, True), (GUESSES, 4, None)]
)
def test_another_model_convicts_only_on_all_its_samples(cities, count, flagged):
    score = scored(writer := Writer(cities), stated("Lima")).verdicts["consensus"].score
    assert (len(writer.drawn), score and score >= 0.5) == (count, flagged)


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize(("name", "count"), [("consensus", 4), ("selfcheck_ngram", 10)])
def test_another_models_samples_stay_so_when_the_scores_are_read_back(name, count, own):
    manifest = Manifest(input={}, detectors={name: {}}, rows=1, chunk_rows=2)
    table = ScoreTable(manifest).batch([scored(Writer(GUESSES), stated("Lima"), (name,), same_model=own)])
    (again,) = open_records(table.to_pylist(), Reading()).rows()
    assert (again.samples, again.borrowed_samples) == (tuple(map(stated, GUESSES[:count])), not own)


@pytest.mark.parametrize("told", [False, True])
def test_what_the_user_said_of_given_samples_is_read_back(told):
    names, results = ("selfcheck_ngram",), []
    given = row("Lima", QUESTION, samples=("Cusco",), borrowed_samples=told)
    asyncio.run(
        Pipeline(Settings(names, same_model=told), Queues()).score([Task(0, given, names)], Ledger(), results)
    )
    table = ScoreTable(Manifest(input={}, detectors={names[0]: {}}, rows=1, chunk_rows=2)).batch(results)
    (again,) = open_records(table.to_pylist(), Reading()).rows()
    assert again.borrowed_samples is not told


@pytest.mark.parametrize("own", [True, False])
def test_small_doubts_add_up_to_a_flag_only_on_the_answering_models_samples(own, monkeypatch):
    monkeypatch.setattr("engine.detectors.consensus.hearings.doubt", lambda _: 0.45)
    verdict = scored(Writer(SURE), " ".join([stated("Lima")] * 2), same_model=own).verdicts["consensus"]
    assert verdict.sentence_scores == (0.45, 0.45)
    assert (verdict.score >= 0.5) == own


@pytest.mark.parametrize("borrowed", [False, True])
@pytest.mark.parametrize("told", [False, True])
def test_the_user_has_the_last_word_on_given_samples(borrowed, told):
    given = row("Lima", samples=("Cusco",), borrowed_samples=borrowed)
    assert Models(Queues(), Settings(same_model=told), Ledger(), "en").samples_are_own(given) == told
