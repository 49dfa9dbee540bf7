from inferdeck.ingest.detection import read

RESULT = "```\nGeneration: 64 tokens, 50.250 tokens-per-sec\n```\n"


def sections(*headings):
    text = "# Results\n" + "".join(f"{heading}\n{RESULT}" for heading in headings)
    return [trial.conditions.get("section") for trial in read(text.encode()).trials]


def test_headings_keep_a_tools_results_apart():
    assert sections("## Before", "## After") == ["Before", "After"]
    assert sections("## M1\n### 4bit", "### 8bit", "## M4\n### 4bit") == ["M1 / 4bit", "M1 / 8bit", "M4 / 4bit"]


def test_numbered_runs_are_still_repeats():
    assert sections("## Run 1", "## Run 2") == [None, None]
