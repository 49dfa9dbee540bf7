import json
import os
import random
import re
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import altair as alt
import pytest

from inferdeck import Store
from inferdeck.api.questions.compare import compare
from inferdeck.api.questions.history import history
from inferdeck.charts.export import standalone
from inferdeck.schemas.errors import ViewError

FAILED = {"status": "oom"}


def day(night):
    return str(date(2026, 1, 1) + timedelta(night))


def nights(levels, metric="ttft", noise=0.01, **conditions):
    """A trial for each level. None is a night that is missing, and a condition may be a function of the night."""
    rng, trials = random.Random(0), []
    for night, level in enumerate(levels):
        stated = {"date": day(night)} | {
            key: value(night) if callable(value) else value for key, value in conditions.items()
        }
        if level is FAILED:
            trials.append((stated, {}, FAILED))
        elif level is not None:
            trials.append((stated, {metric: level * rng.gauss(1, noise)}))
    return trials


def ask(tables, where=None, along=None):
    return history(tables, [], where or {}, along)


def steps(answer):
    return [
        [(change["at"], change["verdict"]) for change in series["changes"]] for series in answer.to_dict()["series"]
    ]


def test_a_step_is_found_and_what_follows_the_dates_is_named(study):
    followers = {"build": lambda night: str(400 + night), "driver": lambda night: "550" if night < 12 else "570"}
    slowed, flat = nights([100] * 12 + [120] * 8, model="a", **followers), nights([50] * 20, model="b", **followers)
    answer = ask(study(*slowed, *flat))
    first, second = answer.to_dict()["series"]
    [change] = first["changes"]
    assert (first["conditions"], first["latest"], second["changes"]) == ({"model": "a"}, "unchanged", [])
    assert (change["at"], change["verdict"], change["change"]) == (day(12), "worse", pytest.approx(0.2, abs=0.02))
    assert change["differences"] == {"build": ["411", "412"], "driver": ["550", "570"]}
    assert (answer.check.status, answer.table.height) == (0, 40)
    alt.LayerChart.from_dict(standalone(answer.charts[0]) | {"datasets": {}, "config": {}})


def test_conditions_that_run_side_by_side_or_take_turns_split_series(study):
    versions = [*nights([100] * 8, version="1.0", model="a"), *nights([150] * 8, version="2.0", model="a")]
    turns = nights([100, 200] * 8, "e2e", model=lambda night: "ab"[night % 2])
    answer = ask(study(*versions, *turns))
    assert [series.conditions for series in answer.result.series] == [
        {"version": "1.0"},
        {"version": "2.0"},
        {"model": "a"},
        {"model": "b"},
    ]
    assert not answer.result.changes


def test_two_commits_on_one_night_do_not_split_the_history(study):
    trials = nights([100] * 10, commit=lambda night: f"abc{night:04}")
    [series] = ask(study(*trials, ({"date": day(4), "commit": "fff0000"}, {"ttft": 100})), along="date").result.series
    assert series.builds == 10


@pytest.mark.parametrize(
    ("tail", "status", "latest"),
    [
        ([120], 3, "worse"),
        ([120, 120], 3, "worse"),
        ([120] * 4, 0, "unchanged"),
        ([130, 100], 0, "unchanged"),
        ([103], 0, "unchanged"),
        ([80], 0, "better"),
        ([FAILED], 3, "worse"),
        ([FAILED, 100], 0, "unchanged"),
        ([None], 1, "too few"),
        ([None] * 4, 0, "too few"),
    ],
)
def test_the_gate(study, tail, status, latest):
    answer = ask(study(*nights([100] * 15 + tail, model="a"), *nights([50] * (15 + len(tail)), model="b")))
    assert (answer.check.status, answer.result.series[0].latest) == (status, latest)
    assert ("stopped" in [caveat.kind for caveat in answer.caveats]) == (tail == [None] * 4)


def test_a_short_history_cannot_judge_unless_it_has_repeats(study):
    single = nights([100] * 4 + [120], model="a")
    repeated = [trial for scale in (0.99, 1, 1.01) for trial in nights([100 * scale] * 4 + [120 * scale], model="b")]
    tables = study(*single, *repeated)
    assert [ask(tables, {"model": [model]}).check.status for model in "ab"] == [1, 3]


def test_a_new_or_weekly_series_does_not_fail_the_gate(study):
    weekly = nights([70, None, None] * 7, model="weekly")
    answer = ask(study(*nights([100] * 21, model="a"), *nights([None] * 19 + [50] * 2, model="new"), *weekly))
    assert [series.latest for series in answer.result.series] == ["unchanged", "too few", "unchanged"]
    assert answer.check.status == 0


def test_exact_values_zeros_and_negative_values(study):
    size = nights([8e9] * 5 + [8.6e9] * 5, "model_bytes", 0)
    errors = nights([0] * 9 + [0.1], "error_rate", 0)
    increments = nights([-1e9] * 6 + [1e9] * 4, "vram_increment")
    rounded = nights([10, 11, 10, 10, 10, 11, 10, 10, 10] * 3 + [11], "tpot", 0)
    tables = study(*size, *errors, *increments, *rounded)
    series = {
        name: history(tables, [name], {"date": [f"..{day(27 if name == 'tpot' else 9)}"]}).to_dict()["series"][0]
        for name in ("model_bytes", "error_rate", "vram_increment", "tpot")
    }
    assert [(change["before"], change["after"]) for change in series["model_bytes"]["changes"]] == [(8e9, 8.6e9)]
    assert [change["at"] for change in series["vram_increment"]["changes"]] == [day(6)]
    assert [entry["latest"] for entry in series.values()] == ["unchanged", "worse", "unchanged", "unchanged"]


def test_a_metric_without_a_direction_is_no_default_and_is_not_called_worse(study):
    tables = study(*nights([1] * 10 + [2], "mystery"))
    with pytest.raises(ViewError, match="--metric mystery"):
        ask(tables)
    answer = history(tables, ["mystery"], {})
    assert (answer.result.series[0].latest, answer.check.status) == ("changed", 1)


def spiky(tails, metrics=("ttft",)):
    """Ten models, each of which spiked by 30% once in 30 nights, in all its metrics. `tails` are their last nights."""
    trials = []
    for model in range(10):
        levels = [130 if night == 3 * model else 100 for night in range(30)] + tails.get(model, [100] * 3)
        trials += [trial for name in metrics for trial in nights(levels, name, model=f"m{model}")]
    return trials


@pytest.mark.parametrize(
    ("tails", "status", "latest"),
    [
        ({0: [100, 100, 130]}, 0, "too few"),
        ({0: [100, 130, 130]}, 3, "worse"),
        ({0: [100, 100, 120]}, 3, "worse"),
        ({0: [100, 100, 160]}, 3, "worse"),
        ({model: [100, 100, 130] for model in range(3)}, 3, "worse"),
    ],
)
def test_an_outlier_is_excused_only_if_it_is_like_past_spikes_in_size_length_and_number(study, tails, status, latest):
    answer = ask(study(*spiky(tails, ("ttft", "e2e"))))
    assert (answer.check.status, answer.result.series[0].latest) == (status, latest)
    if not status:
        [caveat] = answer.caveats
        assert "not yet judged: TTFT · m0 (+" in caveat.finding
        assert "no worse" not in answer.summary


def test_one_metrics_spikes_do_not_excuse_another(study):
    assert ask(study(*spiky({}), *nights([8e9] * 32 + [10.4e9], "model_bytes", 0, model="m0"))).check.status == 3


def test_a_lone_series_fails_on_what_may_be_a_spike_and_says_so(study):
    answer = ask(study(*nights(([100] * 9 + [130]) * 5, noise=0)))
    assert (answer.check.status, [caveat.kind for caveat in answer.caveats]) == (3, ["spike"])


@pytest.mark.parametrize(
    ("runs", "along"),
    [
        ([(night, 2, night // 2) for night in range(12)] + [(11, 3, 20), (11, 4, 21)], "date"),
        ([(run // 3, run % 3, run) for run in range(12)] + [(4, 2, 11), (5, 2, 11)], "date"),
        ([(run // 3, run % 3, run) for run in range(12)], "commit"),
    ],
)
def test_the_newest_run_is_no_repeat_of_another_commit_or_night(study, runs, along):
    conditions = [{"date": f"{day(night)}T0{hour}:00", "commit": f"abc{commit:04}"} for night, hour, commit in runs]
    answer = ask(study(*((own, {"ttft": 125 if own is conditions[-1] else 100}) for own in conditions)))
    assert (answer.result.order.key, answer.check.status, answer.result.series[0].builds) == (along, 3, len(runs))


def test_engines_with_commits_of_their_own_share_their_nights(study):
    def timed(hour):
        return {"date": lambda night: f"{day(night)}T0{hour}:00", "commit": lambda night: f"ab{hour}{night:04}"}

    answer = ask(study(*nights([100] * 8, engine="a", **timed(1)), *nights([50] * 8, engine="b", **timed(2))))
    assert answer.result.order.builds == list(map(day, range(8)))


def test_a_worse_newest_run_that_its_repeats_hide_has_a_caveat(study):
    answer = ask(study(*nights([100] * 23 + [125], date=lambda run: f"{day(run // 3)}T0{run % 3}:00")))
    assert (answer.check.status, [caveat.kind for caveat in answer.caveats]) == (0, ["newest run"])


@pytest.mark.parametrize(("absent", "status"), [(2, 0), (3, 1)])
def test_a_series_that_skips_weekends_is_missed_on_monday(study, absent, status):
    weekdays = ([50] * 5 + [None] * 2) * 3 + [50] * 5 + [None] * absent
    assert ask(study(*nights([100] * len(weekdays), model="a"), *nights(weekdays, model="b"))).check.status == status


def test_a_weekly_series_that_is_worse_names_its_own_build(study):
    answer = ask(study(*nights([100] * 24, model="a"), *nights([50, None, None] * 7 + [70], model="b")))
    assert f"at {day(21)}, is worse" in answer.check.reasons[0]


def test_a_study_with_no_order_says_what_is_needed(study):
    with pytest.raises(ViewError, match="needs a date, a build number"):
        ask(study(({"model": "a"}, {"ttft": 1})))


def test_logged_builds_pool_their_repeats_samples():
    store = Store()
    for build in range(6, 12):
        store.log("s", {"ttft": [100, 101, 102] if build < 9 else [130, 131, 132]}, conditions={"build": build})
    store.log("s", {"ttft": [140]}, conditions={"build": 11})
    answer = store.history("s")
    assert steps(answer) == [[("9", "worse")]]
    assert answer.to_dict()["series"][0]["value"] == 131.5


@pytest.mark.parametrize(
    ("name", "at"),
    [
        ("{day}/results.csv", day(4)),
        ("bench-{compact}-020000.csv", day(4)),
        ("v0.{number}.0/results.csv", "v0.10.0"),
        ("night_{number}.csv", "night 10"),
        ("nightly-{number}/results.csv", "night 10"),
    ],
)
def test_the_axis_comes_from_paths_and_equal_files_are_two_builds(tmp_path, name, at):
    for night in range(8):
        file = tmp_path / "in" / name.format(day=day(night), compact=day(night).replace("-", ""), number=night + 6)
        file.parent.mkdir(parents=True, exist_ok=True)
        value = 100 if night < 4 else 120
        file.write_text(f"model,ttft_ms\nm,{value}\n")
    Store().ingest(tmp_path / "in", study="s")
    assert steps(Store().history("s")) == [[(at, "worse")]]


def test_a_number_that_only_follows_the_word_nightly_is_no_date(tmp_path):
    (tmp_path / "in").mkdir()
    for gpus in (4, 8):
        (tmp_path / "in" / f"nightly_{gpus}_gpus.csv").write_text(f"model,ttft_ms\nm,{800 // gpus}\n")
    Store().ingest(tmp_path / "in", study="s")
    assert len(Store().table("s").to_dict()["rows"]) == 2


def test_other_answers_say_that_they_blend_levels_and_how_not_to(study):
    study(*nights([100] * 12 + [120] * 8, noise=0))
    [caveat] = Store().pick("s", minimize="ttft").caveats
    assert (caveat.kind, caveat.latest_level) == ("blended levels", f"{day(12)}..")
    latest = Store().pick("s", minimize="ttft", where={caveat.key: caveat.latest_level})
    assert (latest.points[0].values, latest.caveats) == ({"ttft": 120}, [])


def test_a_changes_periods_can_be_compared_though_each_build_has_its_own_number(study):
    tables = study(*nights([100] * 6 + [120] * 6, build=str))
    before, after = ({"date": period} for period in ask(tables).to_dict()["series"][0]["changes"][0]["periods"])
    [pair] = compare(tables, before, after, [], {}).result.pairs
    assert (pair.verdict, pair.runs, pair.differences) == ("worse", (6, 6), {"build": ("0 to 5", "6 to 11")})
    with pytest.raises(ViewError, match="overlap"):
        compare(tables, before, {"date": f"{day(3)}.."}, [], {})


def test_the_command_writes_its_chart_and_json_even_when_the_check_fails(study, cli, tmp_path):
    study(*nights([100] * 10 + [FAILED, 120]))
    status, output, error = cli("history", "--study", "s", "--check", "--json", "-o", tmp_path / "history.json")
    assert (status, json.loads(output)["series"][0]["latest"]) == (3, "worse")
    assert "Check failed" in error
    assert "out of memory" in (tmp_path / "history.json").read_text()


def test_the_nightly_recipe_keeps_its_store_and_fails_on_a_slowdown(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "history.md").read_text(encoding="utf-8")
    [recipe] = re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)
    tools, cache = tmp_path / "bin", tmp_path / "cache"
    scripts = {
        "inferdeck": f'exec "{sys.executable}" -c "from inferdeck.cli.main import main; main()" "$@"',
        "date": 'echo "$NIGHT"',
        "git": 'echo "abc$TTFT"',
        "run-benchmark": 'printf "model,ttft_ms\\nm,%s\\n" "$TTFT" > "$1/results.csv"',
    }
    tools.mkdir()
    for name, script in scripts.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)

    def run(night, ttft):
        checkout = tmp_path / f"checkout-{night}"  # only the cache outlives a night
        checkout.mkdir()
        variables = {"HOME": str(cache), "PATH": f"{tools}:{os.environ['PATH']}", "NIGHT": day(night), "TTFT": ttft}
        status = subprocess.run(["sh", "-c", recipe], cwd=checkout, env=os.environ | variables, check=False).returncode
        return status, (checkout / "history.md").read_text(encoding="utf-8")

    status, report = run(0, "1000")
    assert (status, "too little history" in report) == (1, True)
    store = Store(cache / "inferdeck-nightly")
    for night in range(1, 8):  # quicker than seven more nights of the recipe
        file = tmp_path / "more" / day(night) / "results.csv"
        file.parent.mkdir(parents=True)
        file.write_text(f"model,commit,ttft_ms\nm,abc000{night},{1000 + night % 3 * 10}\n")
    store.ingest(tmp_path / "more", study="nightly")
    assert store.history("nightly").check.status == 0
    status, report = run(8, "1200")
    assert (status, "is worse than the current level" in report, "| 9 |" in report) == (3, True, True)
