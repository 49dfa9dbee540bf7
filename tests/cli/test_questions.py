"""`pick`, `compare` and `report`, on the examples and on synthetic trials."""

import json
import os
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

PICK = ("pick", "--study", "example-planner-cache", "--where", "prompt_len=1024", "--minimize", "e2e")
COMPARE = ("compare", "--study", "s", "--baseline", "arm=a", "--candidate", "arm=b")


def arms(study, before, after):
    sides = {"a": before, "b": after}
    return study(*(({"arm": arm, "run": run}, {"ttft": ttft}) for arm in sides for run, ttft in enumerate(sides[arm])))


def test_pick_names_the_winner_or_the_nearest_miss(cli, example):
    code, out, _ = cli(*PICK, "--require", "vram_increment<=128MiB", "--json")
    answer = json.loads(out)
    assert (code, answer["winner"]["conditions"]["arm"]) == (0, "p_cache_only")
    assert answer["winner"]["headroom"]["vram_increment<=128MiB"] == pytest.approx(24.5 * 2**20, rel=0.01)
    assert [candidate["verdict"] for candidate in answer["candidates"]] == ["passes", "fails", "fails"]

    code, out, _ = cli(*PICK, "--require", "vram_increment<=100MiB", "--json")
    assert (code, json.loads(out)["winner"]) == (3, None)
    assert "The nearest miss is p_cache_only" in cli(*PICK, "--require", "vram_increment<=100MiB")[1]


def test_a_price_adds_the_cost_of_tokens(cli, study):
    study(({"arm": "a"}, {"output_throughput": 1000}))
    _, out, _ = cli("pick", "--study", "s", "--minimize", "token_cost", "--price", "3.6", "--json")
    assert json.loads(out)["winner"]["values"] == {"token_cost": 1}


@pytest.mark.parametrize(
    ("after", "verdict", "status"),
    [
        ([120, 121, 119], "worse", 3),
        ([100, 101, 99], "equivalent", 0),
        ([80, 81, 79], "better", 0),
        ([70, 100, 140], "inconclusive", 1),
        ([500], "unreplicated", 1),
    ],
)
def test_check_sets_the_exit_status_from_the_verdict(cli, study, after, verdict, status):
    arms(study, [100, 101, 99], after)
    code, out, err = cli(*COMPARE, "--check", "--json")
    [pair] = json.loads(out)["pairs"]
    assert (code, pair["verdict"], bool(err)) == (status, verdict, bool(status))
    assert pair["change"] == pytest.approx(pair["candidate"] / pair["baseline"] - 1)
    assert pair["interval"] is None if len(after) == 1 else pair["interval"][0] < pair["change"] < pair["interval"][1]
    assert cli(*COMPARE)[0] == 0


def test_a_gate_with_no_pair_fails(cli, study):
    study(({"arm": "a", "depth": 1}, {"nll": 1}), ({"arm": "b", "depth": 2}, {"nll": 1}))
    code, out, _ = cli(*COMPARE, "--check", "--json")
    assert (code, json.loads(out)["pairs"], len(json.loads(out)["unmatched"])) == (1, [], 2)


def test_sides_may_be_files(cli, example):
    sides = ("--baseline", "source=host-cache-control.json", "--candidate", "source=host-cache-expanded.json")
    _, out, _ = cli("compare", "--study", "example-host-cache", *sides, "--metric", "ttft_visible", "--json")
    assert [pair["differences"]["arm"] for pair in json.loads(out)["pairs"]] == [["control", "expanded"]] * 3


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (("pick", "--study", "s"), 2, "either minimize or maximize"),
        (("pick", "--study", "s", "--minimize", "ttft", "--maximize", "ttft"), 2, "one goal"),
        (("pick", "--study", "s", "--minimize", "ttft", "--require", "ttft<=1GiB"), 2, "not a unit of ttft"),
        (("pick", "--study", "s", "--minimize", "ttft", "--require", ""), 2, "not a limit"),
        (("pick", "--study", "s", "--minimize", "ttft", "--require", "tft<=1"), 1, "No trial measured tft"),
        (("pick", "--study", "s", "--minimize", "ttft", "--where", "arm=c"), 1, "Its values: a; b"),
        (("pick", "--study", "s", "--minimize", "token_cost"), 1, "--price"),
        (("pick", "--study", "s", "--minimize", "ttft", "--price", "nan"), 2, "above zero"),
        ((*COMPARE, "--tolerance", "5"), 2, "5% or 0.05"),
        ((*COMPARE, "--metric", "ttft:p999"), 1, "not a statistic"),
        ((*COMPARE, "--baseline", "arm=b"), 2, "one value"),
        (("compare", *COMPARE[3:]), 2, "Name a study"),
        (("report", "--study", "s", "-o", "out.pdf"), 2, ".html, .md"),
        (("report", "--study", "s", "--baseline", "arm=a", "-o", "out.md"), 2, "both"),
        (("report", "--study", "s", "-o", "no/such/folder/out.md"), 1, "Cannot write"),
    ],
)
def test_mistakes_are_explained(cli, study, arguments, status, cause):
    arms(study, [1], [2])
    code, out, err = cli(*arguments)
    assert (code, out) == (status, "")
    assert cause in err


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("planner-cache", "takes 7.2 times as long"),
        ("host-cache", "no request had that value"),
        ("diffusion-bench", "is less diverse"),
        ("phone-chat", "ran on a warm device"),
    ],
)
def test_a_study_report_has_summaries_caveats_and_sources(cli, example, tmp_path, name, phrase):
    assert cli("report", "--study", f"example-{name}", "-o", tmp_path / "out.md")[0] == 0
    report = (tmp_path / "out.md").read_text()
    assert phrase in report
    assert re.search(r"\.json \| example-.* \| [0-9a-f]{64} \|", report)


@pytest.mark.parametrize("comparing", [False, True])
def test_a_report_is_offline_and_escapes_markup_in_names(cli, study, tmp_path, comparing):
    markup = "</svg><script>x</script> ![i](http://host.invalid/i.png) | @someone *b*"
    study(*(({"arm": arm, "cohort": c}, {"ttft": 1, "nll": 2}) for arm in ("a", markup) for c in ("c", markup)))
    choice = ("--baseline", "arm=a", "--candidate", f"arm={markup}") if comparing else ("--minimize", "nll")
    for name in ("out.html", "out.md"):
        assert cli("report", "--study", "s", *choice, "-o", tmp_path / name)[0] == 0

    tags, attributes, text = set(), set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, pairs: (tags.add(tag), attributes.update(dict(pairs)))
    parser.handle_data = text.append
    parser.feed((tmp_path / "out.html").read_text())
    assert {"svg", "table"} <= tags
    assert not tags & {"script", "img", "link", "a"}
    assert not attributes & {"src", "href", "xlink:href"}
    assert markup in text

    markdown = re.sub("</?(details|summary)>", "", (tmp_path / "out.md").read_text())
    assert "someone" in markdown
    assert not re.search(r"<|!\[|://|@someone|\) \| @|\*b\*", markdown)


def test_the_documented_gate_runs_as_it_is_written(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "decisions.md").read_text()
    for side, scale in (("baseline", 1), ("candidate", 1.2)):
        (tmp_path / "results" / side).mkdir(parents=True)
        for run in range(3):
            measurements = [{"metric": name, "value": scale * (100 + run / 10)} for name in ("ttft", "tpot")]
            content = {"format": "inferdeck.result/1", "trials": [{"measurements": measurements}]}
            (tmp_path / "results" / side / f"{run}.json").write_text(json.dumps(content))
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "TMPDIR": str(tmp_path)}
    script = re.search(r"```sh\n(.*?)```", manual, re.DOTALL)[1]
    assert subprocess.run(["sh", "-c", script], cwd=tmp_path, env=os.environ | path).returncode == 3
    assert "2 worse" in (tmp_path / "comparison.md").read_text()
