import json
from itertools import count

import pytest

from inferdeck import Store
from inferdeck.analysis.compare.gate import check
from inferdeck.api.studies import Catalog
from inferdeck.ingest.files import InputFile
from inferdeck.schemas.records import Options

DAYS = "monday tuesday wednesday"
NOISE = count()


def runs(names="r0 r1 r2", ttft=100, status="ok", conditions=None, **values):
    """A file for each name. Runs differ by under 1%, unless `ttft` is a list."""
    files = {}
    for index, name in enumerate(names.split()):
        noise = 1 + next(NOISE) * 0.618 % 1 / 200
        measured = {"ttft": ttft[index] if isinstance(ttft, list) else ttft and ttft * noise, "tpot": 20 * noise}
        measurements = [{"metric": key, "value": n} for key, n in (measured | values).items() if n is not None]
        trial = {"conditions": conditions or {}, "status": status, "measurements": measurements * (status == "ok")}
        files[f"{name}.json"] = json.dumps({"format": "inferdeck.result/1", "trials": [trial]})
    return files


def back_ends():
    return runs("rocm hip mesa", conditions={"device": "x"}) | runs("vulkan", conditions={"device": "y"})


HIGH = {"concurrency": "64"}
ONCE = runs("r")
# The baseline, the candidate, the exit status, and the status with --strict.
GATES = {
    "unchanged": (runs(), runs(), 0, 0),
    "slower": (runs(), runs(ttft=150), 3, 3),
    "failed requests": (runs(error_rate=0), runs(ttft=60, error_rate=0.9), 3, 3),
    "only the candidate reports errors": (runs(), runs(error_rate=0.5), 3, 3),
    "both lose a few": (runs(error_rate=0.01), runs(error_rate=0.01), 0, 0),
    "crash": (runs(), runs() | runs("server", status="failed"), 3, 3),
    "all crash": (runs(), runs(status="oom"), 3, 3),
    "crash at a new load": (
        runs(conditions={"concurrency": "1"}),
        runs(conditions={"concurrency": "1"}) | runs("conc64", status="oom"),
        0,
        1,
    ),
    "both crash": (runs() | runs("r3", status="oom"), runs() | runs("r3", status="oom"), 0, 1),
    "noisy": (runs(), runs(ttft=[110, 900, 130]), 1, 1),
    "noisy but faster": (runs(), runs(ttft=[95, 40, 99]), 0, 1),
    "one slow run": (runs() | runs("b0 b1 b2", conditions=HIGH), runs() | runs("b0", 1000, conditions=HIGH), 1, 1),
    "a workload is missing": (runs() | runs("b0 b1 b2", conditions=HIGH), runs(), 0, 1),
    "a named metric is missing": (runs(), runs(ttft=None), 1, 1),
    "other lengths": (runs(input_tokens=4096), runs(ttft=20, input_tokens=128), 1, 1),
    "copies": (ONCE | {"r (1).json": ONCE["r.json"]}, runs(), 1, 1),
    "days": (runs(DAYS), runs(DAYS), 0, 0),
    "slower days": (runs(DAYS), runs(DAYS, 150), 3, 3),
    "temporary names": (runs("kx qz wv"), runs("pf hh zt", 150), 3, 3),
    "mixed names": (runs("run1 run2 run3 retry extra"), runs("run1 run2 run3 retry extra"), 0, 0),
    "days against runs": (runs(), runs(DAYS), 0, 0),
    "builds": (runs("build412 build413 build415"), runs("build417 build418 build419"), 0, 0),
    "slower builds": (runs("build412 build413 build415"), runs("build412 build413 build415", 150), 3, 3),
    "a build crashes": (runs("build1 build2"), runs("build3 build4") | runs("build5", status="failed"), 3, 3),
    "batches": (runs("batch1 batch2 batch3"), runs("batch1 batch2 batch3"), 0, 0),
    "batch sizes": (runs("batch1 batch2 batch4"), runs("batch1 batch2 batch4"), 1, 1),
    "settings": (
        runs("k=4_r0 k=4_r1 k=8_r0 k=8_r1"),
        runs("k=4_r0 k=4_r1") | runs("k=8_r0 k=8_r1", 115),
        3,
        3,
    ),
    "back ends": (back_ends(), back_ends(), 1, 1),
    "machines": (runs("a100 h100 l4", [100, 50, 300]), runs("a100 h100 l4", [100, 70, 300]), 1, 1),
    "each side's own word": (
        runs("old_a_1 old_a_2") | runs("old_b_1 old_b_2", 900),
        runs("new_a_1 new_a_2", 150) | runs("new_b_1 new_b_2", 900),
        3,
        3,
    ),
    "renamed": (runs("a_1 a_2") | runs("b_1 b_2"), runs("a_1 a_2") | runs("c_1 c_2", 300), 1, 1),
    "size": (runs("r", model_bytes=2**30), runs("r", model_bytes=2**30), 1, 1),
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("home"))
    files = [
        InputFile(f"{side} {case}", name, text.encode)
        for case, sides in GATES.items()
        for side, texts in zip(("baseline", "candidate"), sides[:2], strict=True)
        for name, text in texts.items()
    ]
    assert {outcome.status for outcome in Catalog.in_folder(store.path).ingest(files, Options())} == {"added"}
    return store


def compare(store, case, metric=("ttft", "tpot"), **options):
    sides = {side: {"study": f"{side} {case}"} for side in ("baseline", "candidate")}
    return store.compare(**sides, metric=metric, **options)


@pytest.mark.parametrize("case", GATES)
def test_the_gate_has_the_right_status(store, case):
    answer = compare(store, case)
    assert (answer.check.status, check(answer.result, strict=True).status) == GATES[case][2:]
    assert answer.to_dict()["check"]["status"] == answer.check.status


def test_an_unchanged_size_passes_only_a_gate_on_size(store):
    assert compare(store, "size", None).check.status == 1
    assert compare(store, "size", "model_bytes").check.status == 0


def test_pooled_names_have_a_caveat(store):
    answer = compare(store, "days")
    assert ([pair.runs for pair in answer.result.pairs], [one.kind for one in answer.caveats]) == (
        [(3, 3)] * 2,
        ["variant"],
    )


def test_a_setting_from_the_path_names_its_pairs(store):
    assert [pair.conditions for pair in compare(store, "settings", "ttft").result.pairs] == [{"k": "4"}, {"k": "8"}]


def test_the_command_exits_with_the_status(store, cli, monkeypatch):
    monkeypatch.setenv("INFERDECK_HOME", str(store.path))
    sides = [part for side in ("baseline", "candidate") for part in (f"--{side}", f"study={side} both crash")]
    status, _, error = cli("compare", *sides, "--check", "--strict")
    assert (status, "2 results had no match" in error) == (1, True)
