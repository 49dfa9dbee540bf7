from inferdeck.ingest.detection import read

RESULT = "```\nGeneration: 64 tokens, 50.250 tokens-per-sec\n```\n"


def sections(*headings):
    text = "# Results\n" + "".join(f"{heading}\n{RESULT}" for heading in headings)
    return [trial.conditions.get("section") for trial in read(text.encode()).trials]


def test_headings_keep_a_tools_results_apart():
    assert sections("## Before", "## After") == ["Before", "After"]
    assert sections("## M1\n### 4bit", "### 8bit", "## M4\n### 4bit") == ["M1 / 4bit", "M1 / 8bit", "M4 / 4bit"]


def test_so_do_plain_labels_and_captions():
    assert sections("main", "- this PR") == ["main", "this PR"]
    assert sections("Before:\nResult:", "After:\nResult:") == ["Before", "After"]
    assert sections("With a draft model:", "<details><summary>M4</summary>") == ["With a draft model", "M4"]
    text = "".join(f"{label}: Averages: prompt_tps=400.5\n" for label in ("Pre", "Post"))
    assert [trial.conditions["section"] for trial in read(text.encode()).trials] == ["Pre", "Post"]


def test_numbered_runs_are_still_repeats():
    assert sections("First run:", "Second run:") == [None, None]
    assert sections("## Run 1", "## Run 2") == [None, None]


def conditions(*commands):
    text = "".join(f"{command}\nAvg latency: 1.5 seconds\n" for command in commands)
    return [trial.conditions for trial in read(text.encode()).trials]


def test_the_options_in_which_commands_differ_keep_their_results_apart():
    command = "vllm bench latency --model m --dtype half"
    first, second = conditions(f"{command} --port 1", f"{command} --port 2 --enforce-eager")
    assert first == {"engine": "vllm", "model": "m"}
    assert second == first | {"enforce_eager": "true"}


def test_so_do_environment_variables_but_for_the_card_and_secrets():
    prefixes = (f"CUDA_VISIBLE_DEVICES={flag} HF_TOKEN=t{flag} VLLM_USE_V1={flag}" for flag in "01")
    runs = conditions(*(f"{prefix} vllm bench latency --model m" for prefix in prefixes))
    assert runs == [{"engine": "vllm", "model": "m", "vllm_use_v1": flag} for flag in "01"]


def test_so_do_the_options_of_the_server():
    runs = conditions(*(f"vllm serve m --max-num-seqs {size} --api-key k{size}" for size in (8, 8, 64)))
    assert runs == [{"engine": "vllm", "max_num_seqs": size} for size in ("8", "8", "64")]


def test_one_stated_device_is_that_of_every_result():
    texts = (f"**Hardware:** M4 Max\n{more}{RESULT}" for more in ("", "**Hardware:** M1\n"))
    assert [read(text.encode()).trials[0].conditions.get("device") for text in texts] == ["M4 Max", None]
