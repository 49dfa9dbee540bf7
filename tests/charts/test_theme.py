import pytest

from inferdeck.charts.theme import colour, span


def test_a_series_keeps_its_colour_under_a_filter(example):
    tables = example("planner-cache")
    scales = [
        colour(tables, "arm", shown).to_dict()["scale"] for shown in (tables.condition_values["arm"], ["p_cache_only"])
    ]
    assert dict(zip(scales[0]["domain"], scales[0]["range"], strict=True))["p_cache_only"] == scales[1]["range"][0]


@pytest.mark.parametrize(
    ("values", "log"),
    [([1, 5], False), ([1, 500], True), ([0, 500], False), ([-3, 9], False), ([7], False), ([0], False)],
)
def test_a_span_holds_its_values_and_turns_logarithmic_over_decades(values, log):
    scale = span(values)
    assert scale.log == log
    assert all(0 <= scale.fraction(value) <= 1 for value in values)


def test_a_series_keeps_its_colour_among_more_than_a_chart_would_colour(study):
    tables = study(*(({"model": name}, {"ttft": 1}) for name in "abcdefghijkl"))
    colours = [colour(tables, "model", shown).to_dict()["scale"]["range"] for shown in ("abk", "bk", "k")]
    assert [each[-1] for each in colours] == [colours[0][-1]] * 3
    assert len(set(colours[0])) == 3
