"""The worked example in docs/points.md: its trials, once stored, give the notes and points that the page shows."""

import json
import re
from pathlib import Path

import pytest

from inferdeck.analysis.points.view import build_view
from inferdeck.api.studies import Catalog

PAGE = (Path(__file__).parents[3] / "docs" / "points.md").read_text(encoding="utf-8")
CONDITIONS, METRICS = ("quant", "concurrency", "seed"), ("output_throughput", "nll")


def section(heading):
    return PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def table(heading):
    """The first table under a heading, as a dict for each row."""
    lines = re.search(r"(^\|.*\n)+", section(heading), re.MULTILINE)[0].replace("`", "").splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.fixture(autouse=True)
def stored_trials(cli, tmp_path):
    trials_by_file = {}
    for row in table("The example"):
        trial = {
            "conditions": {key: row[key] for key in CONDITIONS if row[key]},
            "status": row["Status"],
            "measurements": [{"metric": name, "value": float(row[name])} for name in METRICS if row[name]],
        }
        trials_by_file.setdefault(tmp_path / row["File"], []).append(trial)
    for file, trials in trials_by_file.items():
        file.write_text(json.dumps({"format": "inferdeck.result/1", "trials": trials}))
        assert cli("ingest", file, "--study", "quants")[0] == 0


@pytest.fixture
def answer(cli):
    """The JSON that the page's command prints."""
    arguments = re.search(r"^    inferdeck (.*)", section("The example"), re.MULTILINE)[1].split()
    status, out, _ = cli(*arguments, "--json")
    assert status == 0
    return json.loads(out)


def point_name(point):
    return "{quant} · concurrency {concurrency}".format_map(point["conditions"])


def test_the_filter_gives_the_pages_notes(answer):
    assert answer["notes"] == re.findall(r"^> (.*)", section("1. Filter"), re.MULTILINE)


def test_the_split_gives_each_point_the_pages_trials():
    tables = Catalog().load(["quants"])
    number_on_page = dict(
        zip(tables.trials["trial"].sort(), (row["Trial"] for row in table("The example")), strict=True)
    )
    view = build_view(tables, METRICS, {"concurrency": ["1", "8"]})

    def trial_numbers(point, axis):
        return ", ".join(number_on_page[trial] for trial in view.points.runs(axis).filter(point=point.index)["trial"])

    assert table("2. Split") == [
        {"Point": point.name} | {f"Trials of {axis.key}": trial_numbers(point, axis) for axis in view.axes}
        for point in view.points
    ]


def test_aggregation_gives_the_pages_values(answer):
    expected = [(row["Point"], *(float(row[name]) for name in METRICS)) for row in table("3. Aggregate")]
    assert [(point_name(point), point["x"], point["y"]) for point in answer["points"]] == expected
    assert answer["incomplete"] == []


def test_the_frontier_has_the_pages_points(answer):
    expected = [(row["Point"], row["On the frontier"]) for row in table("4. Frontier")]
    assert [(point_name(point), "yes" if point["frontier"] else "no") for point in answer["points"]] == expected
