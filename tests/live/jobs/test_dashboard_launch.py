"""What the dashboard may start."""

import pytest

from inferdeck.live import presets
from inferdeck.live.jobs import dashboard_launch, folder
from inferdeck.live.jobs.machines import LOCAL
from inferdeck.schemas.specs.base import SpecError


@pytest.mark.parametrize(
    ("preset", "arm", "setting"),
    [
        ("engines", {"engine": "vllm"}, {"arguments": ["--max-num-seqs", "4"]}),
        ("engines", {"engine": "llama.cpp"}, {"arguments": ["--mlock"]}),
        ("endpoint", {"url": "http://127.0.0.1:8630/v1"}, {"api_key_env": "KEY"}),
    ],
)
def test_a_setting_that_only_a_shell_may_give_starts_nothing(monkeypatch, preset, arm, setting):
    monkeypatch.setattr(dashboard_launch, "RUN_COMMAND", ["true"])
    spec = presets.load(preset, {"arms": [{"name": "a"} | arm, {"name": "b"} | arm | setting]})
    with pytest.raises(SpecError, match=f"A page cannot set {next(iter(setting))}. Run the spec from a shell"):
        dashboard_launch.start(spec, LOCAL)
    assert folder.list_jobs() == []


@pytest.mark.parametrize("name", presets.names())
def test_no_preset_needs_a_shell(name):
    assert dashboard_launch.shell_only_settings(presets.load(name)) == []
