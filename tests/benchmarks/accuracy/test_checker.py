"""The training command's logic, on a tiny model and made-up answers."""

import json

import numpy as np

from benchmarks.accuracy import labelled
from benchmarks.accuracy.checker import readers
from benchmarks.accuracy.checker.training import Recipe
from engine.detectors.grounding.checker import Checker, Judgement, weights_digest
from tests.tiny_models import tiny_deberta


def data_folder(folder, sources):
    """As RAGTruth's: for each source a right answer, and one whose year is marked as wrong."""
    records = []
    for source in sources:
        for label in (0, 1):
            answer = f"The mill was built in {1800 + source + 100 * label}."
            spans = [{"start": 22, "end": 26, "type": "Evident Conflict"}] * label
            names = {"id": f"{source}-{label}", "source_id": source}
            context = f"The mill dates from {1800 + source}."
            records.append(names | {"context": context, "answer": answer, "label": label, "spans": spans})
    (folder / "ragtruth").mkdir(parents=True)
    (folder / "ragtruth/qa.jsonl").write_text("\n".join(map(json.dumps, records)))
    return folder


def test_marks_leave_the_answer_and_become_its_offsets():
    answer, marks = labelled.unmarked("⟨Hi!⟩ Built ⟦1975⟧ ⟪by\nFerro⟫. ⟨!No idea.⟩ End")
    assert answer == "Hi! Built 1975 by\nFerro. No idea. End"
    assert marks == (
        (0, 3, "courtesy"),
        (10, 14, "contradicted"),
        (15, 23, "unsupported"),
        (25, 33, "refusal"),
    )


def test_a_quarter_of_the_sources_is_held_out_with_all_their_answers_whatever_their_order(tmp_path):
    def sources(folder, held_out):
        return sorted(int(one.row.source_id) for one in labelled.ragtruth(folder, "qa", held_out=held_out))

    folder, turned = data_folder(tmp_path / "a", range(40)), data_folder(tmp_path / "b", range(39, -1, -1))
    aside, rest = sources(folder, True), sources(folder, False)
    assert (len(set(aside)), len(set(rest))) == (10, 30)
    assert sorted(aside + rest) == sorted([*range(40)] * 2)
    assert aside == sources(turned, True)


def test_training_writes_readers_that_load_and_tell_wrong_from_right(tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "is_in_doubt", lambda odds: True)  # or the second would have nothing to read
    models = [tiny_deberta(tmp_path / f"model{seed}", seed=seed, num_hidden_layers=3) for seed in (0, 1)]
    first, second = (
        readers.Stage(str(model), (1, 2), Recipe(4, 4, epochs=15, noise=2.0)) for model in models
    )
    lesson = readers.Lesson(lambda folder: labelled.ragtruth(folder, "qa", held_out=False), first, second)
    folder = data_folder(tmp_path / "data", range(24))
    printed = list(readers.train(lesson, lesson.answers(folder), tmp_path / "english.safetensors", None))
    assert {"english.safetensors: 36 claims", "english-second.safetensors: 36 claims"} < set(printed)

    one, two = (Checker.load(tmp_path / f"{name}.safetensors") for name in ("english", "english-second"))
    assert [own.fit.digest for own in (one, two)] == [weights_digest(model) for model in models]
    assert (one.fit.after, two.fit.after, len(two.fit.blend)) == (None, first.model, 4)

    unseen = labelled.ragtruth(folder, "qa", held_out=True)
    examples = readers._examples([(answer, 0) for answer in unseen], first, None, None)
    odds = [Judgement.of(next(one.figures(example.signs))).odds for example in examples]
    right, wrong = np.array([own.wrong for own in odds]).reshape(-1, 2).T
    assert wrong.min() > right.max()
    assert examples[1].words.tolist() == [0, 0, 0, 0, 0, 1]
    assert all(np.argmax(own.words) == 5 for own in odds[1::2])
