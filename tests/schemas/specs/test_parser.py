import re
from pathlib import Path

import pytest

from inferdeck.schemas.specs.base import SpecError
from inferdeck.schemas.specs.parser import parse

HEAD = 'experiment = "generation"\nmodel = "m"\n'
ARM, WORKLOAD = 'arms = [{name = "a"}]\n', "workloads = [{prompt_len = 8}]\n"


def test_the_specs_in_the_manual_are_valid():
    pages = (path.read_text(encoding="utf-8") for path in (Path(__file__).parents[3] / "docs").glob("*.md"))
    specs = [parse(block) for page in pages for block in re.findall(r"```toml\n(experiment.*?)```", page, re.DOTALL)]
    assert len(specs) >= 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rounds = ", "not valid TOML"),
        ('model = "m"', "The spec names no experiment. Set `experiment` to one of: .*generation"),
        ('experiment = "spec"', "There is no experiment 'spec'"),
        (HEAD + WORKLOAD, "^arms is missing.$"),
        (HEAD + ARM + WORKLOAD + "round = 2", "round is not a setting. Did you mean rounds?"),
        (HEAD + ARM + WORKLOAD + "trust_remote_code = true", "trust_remote_code is not a setting"),
        (HEAD + ARM + WORKLOAD + "rounds = true", "rounds should be a valid integer"),
        (HEAD + ARM + WORKLOAD + "rounds = 99999", "the limit is 10,000"),
        (HEAD + ARM + WORKLOAD + "nll_chunk = 512", "two or more whole chunks"),
        (HEAD + ARM + "workloads = [{prompt_len = 0}]", "Workload 1: prompt_len should be greater than or equal to 1"),
        (HEAD + ARM + "workloads = [{prompt_len = 1}, {prompt_len = 1}]", "Two workloads are the same"),
        (HEAD + WORKLOAD + 'arms = [{name = "a"}, {name = "a"}]', "Two arms are named a"),
        (HEAD + WORKLOAD + 'arms = ["a"]', "Arm 1: "),
        (HEAD + WORKLOAD + 'arms = [{name = "a", kv = "static"}]', "Arm 1: kv is not a setting"),
        (HEAD + WORKLOAD + 'arms = [{name = "a", weights = "int3"}]', "weights should be 'stored', 'int8' or 'int4'"),
        (HEAD + WORKLOAD + 'arms = [{name = "a", window = 8}]', 'need kv_cache = "window"'),
        (HEAD + WORKLOAD + 'arms = [{name = "a", kv_cache = "window", window = 600}]', "would show no loss"),
        (HEAD + WORKLOAD + 'arms = [{name = "a", compile = true}]', 'compile needs kv_cache = "static"'),
    ],
)
def test_a_wrong_spec_is_refused_with_its_cause(text, cause):
    with pytest.raises(SpecError, match=cause):
        parse(text)
