import json
import math

import numpy as np
import pytest

from benchmarks.figures import Figure, Report
from benchmarks.speed import scorer, throughput
from benchmarks.speed.contenders import contenders
from benchmarks.speed.scorer import flops
from benchmarks.speed.turns import TimedTurn
from engine.errors import UsageError
from scripts.check_gpu import random_checkpoint
from tests.tiny_models import tiny_deberta


@pytest.fixture
def command(tmp_path, monkeypatch):
    model = tiny_deberta(tmp_path / "model")

    def run(flag, *figures):
        monkeypatch.setitem(throughput.PARTS, "scorer", lambda *_: Report("Scorer", [], figures))
        paths = ["--baseline", str(tmp_path / "baseline.json"), "--json", str(tmp_path / "results.json")]
        return throughput.main(["--model", str(model), "--parts", "scorer", *paths, flag])

    return run


@pytest.mark.parametrize(("ratio", "status"), [(2.5, 0), (1.75, 0), (1.65, 1), (math.nan, 1)])
def test_check_fails_when_a_ratio_falls_15_percent_below_its_record(command, capsys, ratio, status):
    assert command("--record", Figure("packed over one-pair", 2.0)) == 0
    assert command("--check", Figure("packed over one-pair", ratio)) == status
    assert ("FAILED Scorer: packed over one-pair" in capsys.readouterr().out) == bool(status)


def test_a_record_cannot_excuse_a_cost_over_its_limit(command, capsys):
    command("--record", Figure("padding", 0.2, at_most=0.05))
    assert "Over its limit of 0.05: padding." in capsys.readouterr().out
    assert command("--check", Figure("padding", 0.2, at_most=0.05)) == 1


def test_check_never_passes_for_want_of_anything_to_compare(command):
    with pytest.raises(UsageError, match="run --record"):
        command("--check", Figure("ratio", 2.0))
    command("--record", Figure("another ratio", 2.0))
    assert command("--check", Figure("ratio", 2.0)) == 1
    with pytest.raises(UsageError, match="no figure to check"):
        command("--check")


def test_check_fails_when_a_recorded_figure_is_no_longer_measured(command):
    command("--record", Figure("packed", 2.0), Figure("onnx", 2.0))
    assert command("--check", Figure("packed", 2.0)) == 1


def test_the_json_holds_the_figures_and_the_hardware(command, tmp_path):
    command("--record", Figure("ratio", 2.0))
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["hardware"]
    assert results["reports"][0]["figures"] == [{"name": "ratio", "value": 2, "at_most": None}]


def test_int8_is_measured_beside_transformers(tmp_path, monkeypatch):
    class InProcess:
        def __init__(self, contender, card, device, keep_heap):
            self.predict = contender.load(card, device, contender.precision)

        def turn(self, pairs):
            return TimedTurn(1.0, self.predict(pairs), 1, 0)

        def close(self):
            pass

    monkeypatch.setattr(scorer, "Runner", InProcess)
    card = random_checkpoint(
        tmp_path, hidden_size=32, intermediate_size=64, num_attention_heads=2, num_hidden_layers=2
    )
    field = throughput._chosen(contenders(card, "cpu"), ["int8", "one-pair"], 1)
    report = scorer.measure(card, "cpu", field, 2)
    figures = {figure.name: figure.value for figure in report.figures}
    assert figures["int8 over one-pair"] == 1
    assert figures["int8, share of the matrix rate"] > 0
    assert 0 < figures["int8, distance from fp32"] < 0.02


def test_flops_count_each_product_once():
    # 10 tokens, width 4, inner width 16. A full layer: six linear layers, and four 10 × 10 × 4 products.
    full = 2 * 10 * (4 * 4 * 4 + 2 * 4 * 16) + 2 * 4 * 400
    last = 2 * (4 * 4 * 4 + 2 * 4 * 16) + 2 * 4 * 40
    config = {"hidden_size": 4, "intermediate_size": 16, "num_hidden_layers": 3}
    assert flops(config, np.array([10])) == 2 * full + last
