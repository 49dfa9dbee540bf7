"""`inferdeck tune`, with scripted measurements and estimates."""

import json
import math
from types import SimpleNamespace

import pytest

from inferdeck.api.tuning import job as tuning
from inferdeck.live.fit import client
from inferdeck.live.fit.messages import Estimate, Estimated
from inferdeck.live.jobs import dashboard_launch, folder, runner
from inferdeck.live.jobs.messages import DeviceList
from inferdeck.live.jobs.round_messages import RoundFinished, RoundRefused, RoundStarted, WorkloadResult
from inferdeck.live.jobs.worker_processes import CancelledError
from inferdeck.live.meters.records import measured
from inferdeck.schemas.records import Series, Trial
from inferdeck.schemas.specs.parser import parse

GIB = 2**30
ARMS = {  # tokens/s for each sequence, perplexity, and GiB
    "int4": ({"weights": "int4"}, 40, 11, 2),
    "bf16": ({"dtype": "bf16"}, 30, 10.1, 8),
    "fp32": ({"dtype": "fp32"}, 10, 10, 16),
}
FAST = ("--maximize", "output_throughput")


@pytest.fixture
def machine(monkeypatch):
    """A GPU of 24 GiB, on which each measurement takes 10 s, and each further sequence 1 GiB."""
    state = SimpleNamespace(rounds=[], now=1.0, refuses={}, cancels_at=None, noise=lambda arm, number: 1)

    def memory(arm, workload):
        return (ARMS[arm.name][3] + workload.batch_size - 1) * GIB

    def run(job, rounds):
        [round_], spec = rounds, job.spec()
        state.rounds.append([(cell.arm, spec.workloads[cell.workload].batch_size) for cell in round_.cells])
        if round_.number == state.cancels_at:
            raise CancelledError
        if cause := state.refuses.get(round_.cells[0].arm):
            yield RoundRefused(round=round_.number, cause=cause)
            return
        conditions = {name: {"model": "m", "quant": name, "dtype": name.replace("int4", "bf16")} for name in ARMS}
        yield RoundStarted(round=round_.number, host="h", conditions=conditions)
        for cell in round_.cells:
            arm, workload = next(arm for arm in spec.arms if arm.name == cell.arm), spec.workloads[cell.workload]
            _, speed, perplexity, _ = ARMS[arm.name]
            speed *= workload.batch_size * state.noise(arm.name, round_.number)
            values = measured(output_throughput=speed, vram_process=memory(arm, workload))
            chunks = Series("chunk", {"nll": [math.log(perplexity)]}, basis="text")
            trial = Trial({}, "ok", values + measured("text", nll=math.log(perplexity)), [chunks])
            state.now += 10
            yield WorkloadResult(round=round_.number, **dict(cell), trials=[trial], notes=[], seconds=10)
        yield RoundFinished(round=round_.number)

    def estimate(model, cases, target):
        sizes = (dict.fromkeys(Estimate.model_fields, memory(case.arm, case.workload)) for case in cases)
        return [Estimated.model_construct(estimate=Estimate(**size)) for size in sizes]

    def executor(job, _):
        return SimpleNamespace(connect=lambda: None, close=lambda: None, run=lambda rounds: run(job, rounds))

    listed = DeviceList(devices={"cuda:0": "GPU", "cpu": "CPU"}, memory={"cuda:0": 24 * GIB})
    monkeypatch.setattr(dashboard_launch, "list_devices", lambda _: listed)
    monkeypatch.setattr(client, "estimate", estimate)
    monkeypatch.setattr(runner, "_executor", executor)
    monkeypatch.setattr(tuning, "time", SimpleNamespace(monotonic=lambda: state.now))
    return state


@pytest.fixture
def tune(cli, machine, tmp_path):
    """Returns the exit status, the JSON with its candidates by name, and stderr."""

    def run(*options, arms=ARMS, batch_sizes=(1, 4, 16)):
        lines = ['experiment = "generation"', 'model = "m"']
        for name in arms:
            lines += ["[[arms]]", f'name = "{name}"', *(f'{key} = "{value}"' for key, value in ARMS[name][0].items())]
        lines += [f"[[workloads]]\nprompt_len = 8\nbatch_size = {size}" for size in batch_sizes]
        (tmp_path / "space.toml").write_text("\n".join(lines))
        status, out, err = cli("tune", tmp_path / "space.toml", *options, "--json")
        answer = json.loads(out or "{}")
        return status, answer | {"by name": {row["name"]: row for row in answer.get("candidates", ())}}, err

    return run


def kinds(answer):
    return [caveat["kind"] for caveat in answer["caveats"]]


def test_the_answer_is_the_stored_studys_pick_with_a_reason_for_every_candidate(cli, tune, machine):
    question = (*FAST, "--require", "perplexity_change<=2%")
    status, answer, _ = tune(*question, "--study", "mine")
    assert (status, answer["study"]) == (0, "mine")
    picked = json.loads(cli("pick", "--study", "mine", *question, "--json")[1])
    assert answer.keys() >= picked.keys()
    assert (answer["winner"], answer["runner_up"]) == (picked["winner"], picked["runner_up"])
    # Its reference, fp32, does not fit at this batch size.
    assert answer["winner"]["values"] == {"output_throughput": 480, "perplexity_change": pytest.approx(0.01)}
    assert len(answer["by name"]) == 9
    assert all(row["reasons"] for row in answer["candidates"][1:])
    assert answer["by name"]["fp32 · batch size 16"]["reasons"] == [
        "Estimated, not measured: Process VRAM is at least 31 GiB, and the device has 24 GiB."
    ]
    assert sorted(row["verdict"] for name, row in answer["by name"].items() if "int4" in name) == [
        "fails",
        *["skipped"] * 2,
    ]
    assert machine.rounds[0] == [("fp32", 1)]
    assert machine.rounds[-4:] == [[("bf16", 16), ("bf16", 4)]] * 4
    test = {"verdict": "better", "rounds": 4, "difference": 360, "margin": 0, "against": "bf16 · batch size 4"}
    assert answer["confirmation"] == test
    spec = parse(answer["spec"])
    assert ([arm.dtype for arm in spec.arms], [workload.batch_size for workload in spec.workloads]) == (["bf16"], [16])
    assert "dtype=torch.bfloat16" in answer["code"]
    assert kinds(answer) == []


def test_only_fresh_rounds_decide_whether_the_finalists_differ(tune, machine):
    def noise(arm, number):  # int4 leads by a third, until it meets bf16 in a round
        return 1 if len(machine.rounds[-1]) == 1 or arm == "bf16" else 0.75 + (0.1 if number % 2 else -0.09)

    machine.noise = noise
    _, answer, _ = tune(*FAST, arms=["int4", "bf16"], batch_sizes=[1])
    assert answer["confirmation"]["verdict"] == "cannot be told apart"
    assert answer["confirmation"]["difference"] == pytest.approx(0.2)
    assert "quality" in kinds(answer)


def test_the_reference_is_measured_even_if_it_breaks_a_limit(tune):
    _, answer, _ = tune(*FAST, "--require", "vram_process<=4GiB; perplexity_change<=20%", batch_sizes=[1])
    verdicts = {name: row["verdict"] for name, row in answer["by name"].items()}
    assert verdicts == {"int4": "passes", "fp32": "fails", "bf16": "skipped"}
    assert answer["winner"]["values"]["perplexity_change"] == pytest.approx(0.1)


def test_quantized_weights_alone_cannot_pass_a_limit_on_their_loss(tune):
    status, answer, _ = tune(*FAST, "--require", "perplexity_change<=2%", arms=["int4"], batch_sizes=[1])
    assert (status, answer["by name"]["int4"]["verdict"]) == (3, "not measured")


def test_if_nothing_passes_the_nearest_miss_is_measured_and_the_status_is_3(tune, machine):
    status, answer, _ = tune(*FAST, "--require", "vram_process<=1GiB")
    assert (status, answer["winner"], answer["spec"], machine.rounds) == (3, None, None, [[("int4", 1)]])
    assert answer["nearest_miss"]["values"]["vram_process"] == 2 * GIB


def test_if_nothing_fits_the_device_nothing_is_measured(tune, machine):
    status, answer, _ = tune(*FAST, batch_sizes=[64])
    assert (status, answer["study"], machine.rounds) == (3, None, [])
    assert [row["verdict"] for row in answer["candidates"]] == ["skipped"] * 3


@pytest.mark.parametrize(("budget", "cancels_at", "reason"), [("15s", None, "budget ran out"), ("1h", 2, "stopped")])
def test_the_end_of_the_budget_or_a_cancel_gives_the_best_so_far(tune, machine, budget, cancels_at, reason):
    machine.cancels_at = cancels_at
    status, answer, _ = tune(*FAST, "--require", "perplexity_change<=2%", "--budget", budget)
    assert (status, answer["winner"]["values"]) == (0, {"output_throughput": 10, "perplexity_change": 0})
    assert reason in answer["by name"]["bf16 · batch size 1"]["reasons"][0]
    assert kinds(answer)[:2] == ["not reached", "not confirmed"]
    assert answer["study"]


def test_an_arm_that_cannot_run_is_skipped_and_if_none_can_the_tune_is_refused(tune, machine):
    machine.refuses = {"int4": "It needs bitsandbytes."}
    status, answer, _ = tune("--minimize", "vram_process", batch_sizes=[1])
    assert (status, answer["by name"]["int4"]["reasons"]) == (0, ["It needs bitsandbytes."])
    assert "cannot run" in kinds(answer)
    machine.refuses = dict.fromkeys(ARMS, "There is no such model.")
    status, _, err = tune(*FAST)
    assert (status, err.splitlines()[-1]) == (1, "Error: There is no such model.")


def test_a_metric_that_is_not_measured_ends_the_tune_at_once(tune, machine):
    status, _, err = tune("--maximize", "accuracy")
    assert (status, len(machine.rounds)) == (1, 1)
    assert "No trial measured accuracy" in err


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("m", 2, "Give one goal"),
        ("m --minimize tfft", 2, "Did you mean ttft"),
        ("m --minimize ttft:p", 2, "p is not a statistic"),
        ("m --minimize ttft --require speed>=3", 2, "speed is not a metric"),
        ("m --minimize ttft --budget 10", 2, "Write one as 90s"),
        ("m --minimize ttft --engine tgi", 2, "--engine: It should be 'transformers'"),
        ("m --minimize ttft --engine vllm", 1, "This machine lacks vllm"),
        ("m --minimize ttft --device cuda:3", 1, "no device named cuda:3"),
        ("m --minimize vram_process --device cpu", 1, "Use ram_peak"),
        ("quick --minimize ttft --batch-size 2", 2, "lists its own candidates"),
        ("chat --minimize ttft", 1, "A tune takes one of"),
        ("absent.toml --minimize ttft", 1, "neither a file nor a preset"),
    ],
)
def test_a_bad_question_costs_no_job(cli, machine, options, status, message):
    code, _, err = cli("tune", *options.split())
    assert (code, folder.list_jobs()) == (status, [])
    assert message in err
