"""Loading presets and spec files."""

import pytest

from inferdeck.live import presets
from inferdeck.schemas.specs.parser import parse

SPEC = 'experiment = "generation"\nmodel = "m"\narms = [{name = "a"}]\nworkloads = [{prompt_len = 8}]\n'


@pytest.mark.parametrize("name", presets.names())
def test_a_preset_is_valid_and_its_printed_spec_is_the_same_spec(name):
    spec = presets.load(name)
    assert spec.name == name
    assert presets.description(name).endswith(".")
    assert parse(spec.toml()).model_dump() == spec.model_dump()


def test_a_file_saved_on_windows_is_read_and_flags_override_it(tmp_path):
    (tmp_path / "night.toml").write_text(SPEC, encoding="utf-8-sig", newline="\r\n")
    spec = presets.load(str(tmp_path / "night.toml"), {"model": "other", "rounds": None})
    assert (spec.name, spec.model, spec.rounds) == ("night", "other", 3)
