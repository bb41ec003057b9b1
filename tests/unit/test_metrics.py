"""Reading metrics from a training job's output."""

import json
import math
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import InvalidInputError, LogLine
from oarlock.backends.log_lines import log_line
from oarlock.client.metrics import read_metrics
from oarlock.core.metrics import reader
from oarlock.core.metrics.patterns import parse_metric_pattern
from oarlock.core.metrics.reader import OutputReader
from tests.support import ROOT, quiet
from tests.unit.metric_logs import SAMPLES, bar

CASES = json.loads((ROOT / "tests/data/metrics/cases.json").read_text())
LOGS = [*(case["log"] for case in CASES), *(sample.log for sample in SAMPLES.values())]
PIECES = st.sampled_from(
    [
        *"=:,|/%[](){}'\" \t\r\n.-e",
        "  ",
        "loss",
        "val",
        "epoch",
        "at",
        "1",
        "0.5",
        "nan",
        "9" * 400,
        "5%|#| 1/2",
        "tensor(",
    ]
)


def metrics_in(log):
    return read_metrics((log_line("a", 1, 0, line) for line in log.encode().splitlines(keepends=True)), quiet)


def values_in(log):
    return {name: metric.values for name, metric in metrics_in(log).items()}


def fed(*logs, patterns=()):
    """Feed each log to one reader, and return all that it has found, as text so that NaN equals itself."""
    output = OutputReader(patterns)
    for log in logs:
        output.feed(re.findall(r"[^\r\n]*\r|[^\r\n]+", log))
    found = output.series().items()
    return {
        name: (each.step_name, each.step_name and str(list(each.steps)), str(list(each.values))) for name, each in found
    }


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_formats_that_were_once_misread(case):
    found = values_in(case["log"])
    for pattern, values in case["expect"].items():
        assert values in [each for name, each in found.items() if re.search(pattern, name, re.IGNORECASE)]


def test_the_goal_is_met_on_formats_that_no_rule_was_written_from():
    """Do not mend a miss here by its case, or these logs stop measuring anything."""
    cases = json.loads((ROOT / "tests/data/metrics/unseen.json").read_text())

    def is_read(case):
        found = values_in(case["log"])
        return all(
            values in [each for name, each in found.items() if re.search(pattern, name, re.IGNORECASE)]
            for pattern, values in case["expect"].items()
        )

    assert sum(map(is_read, cases)) >= 0.9 * len(cases)


@pytest.mark.parametrize("name", SAMPLES)
def test_formats_of_well_known_trainers(name):
    found, expected = values_in(SAMPLES[name].log), SAMPLES[name].expected
    assert {name: found.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("epoch=3/10 loss=1e-3, val/acc=93.5% model=4e1f", {"epoch": 3, "loss": 0.001, "val/acc": 0.935}),
        ("\x1b[32mloss=0.5\x1b[0m\tlr=.1.", {"loss": 0.5, "lr": 0.1}),
        (" 40%|####  | 4/10 [00:01<00:02, 3.1it/s, loss=0.25]", {"step": 4, "loss": 0.25}),
        ('INFO {"step": 2, "eval": {"loss": 0.5}, "done": true, "note": "a=1"}', {"step": 2, "eval.loss": 0.5}),
        ("{'loss': inf, 'epoch': 0.5, 'x': None}", {"loss": math.inf, "epoch": 0.5}),
        ("[7]\teval-logloss:0.625\teval-auc:0.9", {"round": 7, "eval-logloss": 0.625, "eval-auc": 0.9}),
        ("60/60 - 2s - 30ms/step - accuracy: 0.9 - val_loss: 0.3", {"accuracy": 0.9, "val_loss": 0.3}),
        ("Epoch 2: 100%|##| 9/9 [00:01, train_loss=0.9]", {"epoch": 2, "train_loss": 0.9}),
        ("acc = 0.9, loss=tensor(0.5, grad_fn=<Nll>)", {"acc": 0.9, "loss": 0.5}),
        ("{'acc': np.float64(0.95), 'loss': '0.7', 'run': 'a'}", {"acc": 0.95, "loss": 0.7}),
        ("iter 10: loss 2.5, lr=[1e-05]", {"iter": 10, "loss": 2.5, "lr": 1e-5}),
        ("acc1:  41.5  tps: 5,432  Accuracy: 45/50", {"acc1": 41.5, "tps": 5432, "Accuracy": 0.9}),
        ("Loss: 2.5 | Val Loss: 2.6 | Acc: 9% | lr: 0.1", {"Loss": 2.5, "val_loss": 2.6, "val_acc": 0.09, "lr": 0.1}),
        ("eval accuracy=0.9 final loss=0,5", {"accuracy": 0.9, "loss": 0.5}),
        ("Train: 0 [ 0/390]  loss: 1.5  number of nan steps: 0", {"loss": 1.5, "number_of_nan_steps": 0}),
        ('File "loss.py", line 12, in forward; HTTP error 404; loss.py:96] map 100% on cuda:0', {}),
        ("Total optimization steps = 300, precision: 16, saved in 1.5 s", {}),
        ("Map: 100%|##########| 5/5 [00:00<00:00, 90.1 examples/s]", {}),
        ("oarlock: loss=1", {}),
        ("Epoch 1: 'val_loss' reached 2.6 (best 2.6), saving model to '/a/b.ckpt' as top 1", {}),
        ("Loss: 2.5, Train: 0.9, Val: 0.8", {"Loss": 2.5, "Train": 0.9, "Val": 0.8}),
        (
            "F1 (micro): 0.8, F1 (macro): 0.7, Squared Error: 2.5",
            {"micro_f1": 0.8, "macro_f1": 0.7, "squared_error": 2.5},
        ),
        ("loss: 1.5, 64.0/s/gpu LR: 0.1 saved=/a/b1.pt id=0123abcd", {"loss": 1.5, "LR": 0.1}),
        ("[LightGBM] [Info] Start training from score -0.04", {}),
        ("KeyError: 3 exit code: 1 x = 4 port: 80 ERROR: 5", {}),
        ("python a.py --lr=0.1 host=10.0.0.1 v=1.2.3 at=12:30 Linear(a=4, b=2, c=1) http://a?b=1", {}),
    ],
)
def test_metric_lines(line, found):
    metrics = metrics_in(line)
    steps = {metric.step_name: metric.steps[0] for metric in metrics.values() if metric.step_name}
    assert steps | {name: metric.last for name, metric in metrics.items()} == found


def metrics_of(*attempts, notify=None):
    lines = (LogLine("a", at, 0, text) for at, log in enumerate(attempts, 1) for text in log.split("|"))
    return read_metrics(lines, notify)


def test_a_retry_takes_the_place_of_the_steps_that_it_repeats():
    found = metrics_of("rank=0 epoch=1 loss=3|epoch=2 loss=1|epoch=3 loss=0", "epoch=3 loss=2|epoch=4 loss=nan|acc=1")
    loss = found["loss"]
    assert (list(found), loss.steps, loss.values[:3], found["acc"].steps) == (
        ["loss", "acc"],
        [1, 2, 3, 4],
        [3, 1, 2],
        [4],
    )
    assert (loss.best, loss.best_step, loss.step_name, math.isnan(loss.last)) == (1, 2, "epoch", True)
    assert metrics_of("a=5", "a=6")["a"].steps == [1, 2]


def test_endless_names_are_cut_off_with_a_notice():
    notices = []
    assert len(metrics_of("|".join(f"a{n}=1" for n in range(300)), notify=notices.append)) == 200
    assert notices == ["Only the first 200 names in the output are read as metrics."]


def lightning_epoch(epoch, old, new, validated):
    """Return what Lightning draws in an epoch: it shows old values until it has new ones."""
    drawings = [(0, old), (5, f", loss=9{old[old.find(',', 1) :]}" if old else ", loss=9"), (10, new), (10, validated)]
    return "".join(bar(f"Epoch {epoch}: ", *each) for each in [*drawings, (0, validated)])


def test_a_bar_does_not_carry_an_epochs_validation_into_the_next():
    first, second = ", loss=3, val_loss=4, val_acc=0.5", ", loss=2, val_loss=4, val_acc=0.5"
    log = lightning_epoch(0, "", ", loss=3", first) + lightning_epoch(1, first, second, second)
    log += lightning_epoch(2, second, ", loss=1, val_loss=4, val_acc=0.5", ", loss=1, val_loss=2, val_acc=0.5")
    found = metrics_in(log + bar("Epoch 3: ", 1, ", loss=0.5, val_loss=2, val_acc=0.5"))
    assert {name: (metric.steps, metric.values) for name, metric in found.items()} == {
        "loss": ([0, 1, 2, 3], [3, 2, 1, 0.5]),
        "val_loss": ([0, 2], [4, 2]),
        "val_acc": ([0, 2], [0.5, 0.5]),
    }


def test_settings_are_marked_and_stay_out_of_a_curve_of_the_same_name():
    found = metrics_in("lr=0.01 dim=8\ndim=8\nstep=1 lr=0.1 size=2\nstep=2 lr=0.2\nseen=1\nseen=2\naccuracy=0.9")
    assert [name for name, metric in found.items() if metric.is_setting] == ["dim"]
    assert (found["lr"].steps, found["lr"].values) == ([1, 2], [0.1, 0.2])


def test_hundreds_of_settings_leave_room_for_the_loss():
    assert values_in(" ".join(f"a{n}=1" for n in range(300)) + "\nloss=2")["loss"] == [2]


def test_a_table_without_a_counter_ends():
    assert values_in("loss  acc\n1  2\nso\nit\nends\n3  4") == {"loss": [1], "acc": [2]}


def with_other_numbers(log, chance):
    def other(digits):
        return str(chance.randrange(10 ** chance.randint(1, 3))) if chance.random() < 0.4 else digits[0]

    return re.sub(r"\x1b\[[0-9;]*|([0-9]+)", lambda match: other(match) if match[1] else match[0], log)


@pytest.mark.parametrize("at", range(len(LOGS)))
def test_learning_a_kind_of_line_and_feeding_in_parts_change_nothing(at, monkeypatch):
    chance = random.Random(at)
    logs = [with_other_numbers(LOGS[at], chance) + "\n" for _ in range(5)]
    monkeypatch.setattr(reader, "_LEARN_AFTER", 10**9)
    expected = fed("".join(logs))
    monkeypatch.setattr(reader, "_LEARN_AFTER", 1)
    assert fed(*logs) == expected != {}


def test_a_kind_of_line_is_worked_out_only_a_few_times(monkeypatch):
    calls, parse = [], reader.parse_line
    monkeypatch.setattr(reader, "parse_line", lambda *given: calls.append(1) or parse(*given))
    found = values_in(
        "".join(f"step {n} | acc{n % 2 * 4 + 1}: {n / 7}\nsaved {n:x}abcdef0, loss\n" for n in range(2000))
    )
    assert found == {"acc1": [n / 7 for n in range(0, 2000, 2)], "acc5": [n / 7 for n in range(1, 2000, 2)]}
    assert len(calls) < 100


@given(st.text() | st.lists(PIECES, max_size=40).map("".join))
def test_any_output_gives_named_curves(log):
    for name, metric in metrics_in(f"{log}\n" * 14).items():
        assert name and name.isprintable() and len(metric.steps) == len(metric.values) > 0
        assert all(map(math.isfinite, metric.steps))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (r"(?P<step>\d+) done, (?P<cost>\S+) off", {"cost": ("step", "[7.0]", "[0.25]")}),
        (r"<(\w+)~([^>]+)>", {"fit": ("epoch", "[2.0]", "[nan]"), "hit": ("epoch", "[2.0]", "[0.5]")}),
        (r"<(?P<name>h\w+)~(?P<value>[^>]+)>", {"hit": ("epoch", "[2.0]", "[0.5]")}),
    ],
)
def test_a_pattern_reads_its_lines_and_leaves_the_rest(pattern, expected):
    log = "loss=1\nepoch 2: 7 done, 0.25 off <fit~nan> <hit~50%> <word~x> junk=3"
    assert fed(log, patterns=[pattern]) == expected | {"loss": (None, None, "[1.0]")}


@pytest.mark.parametrize(
    ("pattern", "problem"), [("(a", "is not a regular expression: missing"), (r"loss (\S+)", "does not say which")]
)
def test_a_bad_pattern_is_refused_with_an_example(pattern, problem):
    with pytest.raises(InvalidInputError, match=f"{problem}.*Name each group"):
        parse_metric_pattern(pattern)


@given(st.lists(st.sampled_from([*"()[]{}*+?|\\.a1", "(?P<a>", "(?P<name>", "(?P<value>", "(.)", "{99999999999}"])))
def test_any_pattern_is_used_or_refused(pieces):
    try:
        assert all(fed("a1 1a\n1", patterns=["".join(pieces)]))
    except InvalidInputError as error:
        assert "Name each group" in str(error)
