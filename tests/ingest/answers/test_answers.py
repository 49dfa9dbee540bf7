"""Files that once gave a wrong answer, from ingest to the answer and its exports."""

from pathlib import Path

import pytest

from inferdeck import Store
from inferdeck.schemas.errors import ViewError

FILES = Path(__file__).with_name("files")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def ingest(store, *names):
    for name in names:
        store.ingest(FILES / name, study="s")


@pytest.mark.parametrize(
    ("names", "question", "words", "caveat"),
    [
        ("zero-row.csv", {"minimize": "vram_peak_allocated"}, "phone-a has the lowest", None),
        ("vllm-median-ttft-zero.log", {"minimize": "ttft:p99"}, "missing or implausible", "zero latency"),
        ("ollama-unaccounted-time.txt", {"maximize": "prefill_throughput"}, "80,000", "unaccounted time"),
        ("guidellm-token-weighted.json", {"minimize": "tpot:mean"}, "25 ms", "token-weighted TPOT"),
        ("perplexity-windows.csv", {"minimize": "perplexity"}, "among 1", None),
        ("headings.md", {"minimize": "ttft"}, "70 ms, among 4", None),
        ("titles.csv", {"minimize": "ttft"}, "45 ms, among 4", None),
        ("list.yaml", {"minimize": "ttft"}, "int8 has the lowest TTFT, 90 ms, among 2", None),
        ("newline.csv", {"minimize": "ttft"}, "fp16 baseline, at 120 ms", None),
        ("speed.csv ppl.csv", {"minimize": "ttft", "require": "perplexity<=7"}, "No candidate is known to pass", None),
    ],
)
def test_a_pick_is_right(store, names, question, words, caveat):
    ingest(store, *names.split())
    answer = store.pick("s", **question)
    assert words in answer.summary
    assert caveat in [None, *(entry["kind"] for entry in answer.to_dict()["caveats"])]


def test_a_reply_that_was_not_streamed_has_no_ttft(store):
    ingest(store, "not-streamed.json")
    with pytest.raises(ViewError, match="No trial measured ttft"):
        store.pick("s", minimize="ttft")


def test_a_grown_file_is_no_repeat(store):
    ingest(store, "log-day1.csv", "log-day2.csv")
    assert "1 unreplicated" in store.compare("s", baseline={"arm": "a"}, candidate={"arm": "b"}).summary


def test_replies_of_other_lengths_do_not_match(store):
    ingest(store, "compare-short-replies")
    answer = store.compare("s", baseline={"source": "genai.json"}, candidate={"source": "house.json"})
    assert "nothing was compared" in answer.summary


def test_files_with_no_shared_condition_are_not_crossed(store, tmp_path):
    for key, column in (("build", "ttft_ms"), ("checkpoint_name", "ppl")):
        path = tmp_path / f"{key}.csv"
        path.write_text(f"model,{key},{column}\n" + "".join(f"m,x{row},{row + 2}.5\n" for row in range(200)))
        store.ingest(path, study="s")
    with pytest.raises(ViewError, match="do not share build or checkpoint_name"):
        store.frontier("s", x="ttft", y="perplexity")


@pytest.mark.parametrize(("name", "forbidden"), [("secrets.json", "FAKE"), ("escape.json", "\x1b")])
def test_exports_hold_no_secret_or_control_character(cli, tmp_path, name, forbidden):
    assert not cli("ingest", FILES / name, "--study", "s")[0]
    frontier = ("frontier", "-x", "ttft", "-y", "vram_used")
    report = ("report", "--minimize", "ttft")
    for command, suffix in ((report, "html"), (report, "md"), (frontier, "svg"), (frontier, "csv")):
        path = tmp_path / f"export.{suffix}"
        assert not cli(*command, "--study", "s", "-o", path)[0]
        assert "120" in path.read_text()
        assert forbidden not in path.read_text()


@pytest.mark.parametrize(
    ("folder", "status"),
    {"mostfail": 3, "lengths-pooled": 3, "noisy": 1, "unrep": 1, "lengths-differ": 1, "dup": 1}.items(),
)
def test_the_gate_stops_a_regression_or_a_lack_of_evidence(cli, folder, status):
    for side in ("baseline", "candidate"):
        cli("ingest", FILES / "gate" / folder / side, "--study", side)
    sides = ("--baseline", "study=baseline", "--candidate", "study=candidate")
    assert cli("compare", *sides, "--metric", "ttft", "--metric", "tpot", "--check")[0] == status
