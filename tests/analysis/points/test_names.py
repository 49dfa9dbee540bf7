import pytest

from inferdeck.analysis.points.names import find_linked, in_words
from inferdeck.analysis.points.view import build_view


def test_a_registered_condition_is_named_in_words_and_any_other_as_its_file_wrote_it():
    conditions = {"quant": "int8", "arm": "int8", "prompt_len": "512", "cuda_graph": "true", "K": "8"}
    assert in_words(conditions) == "int8 · prompt length 512 · CUDA graph true · K=8"


@pytest.mark.parametrize(
    ("linked", "name"),
    [
        ("a · prompt length 64", "a · prompt length 64"),
        ("a · prompt_len=64", "a · prompt length 64"),
        ("owner/b · prompt_len=512", "b · prompt length 512"),
        ("a", None),
        ("a · prompt_len=6", None),
    ],
)
def test_a_link_finds_one_point_or_none(study, linked, name):
    tables = study(*(({"model": f"owner/{m}", "prompt_len": n}, {"ttft": 1}) for m in "ab" for n in (64, 512)))
    assert find_linked(build_view(tables, ["ttft"]).points, linked) == name
