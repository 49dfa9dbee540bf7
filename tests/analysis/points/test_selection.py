import pytest

from inferdeck.analysis.points.view import build_view
from inferdeck.api.studies import Catalog
from inferdeck.ingest.files import InputFile
from inferdeck.schemas.records import Options


def values_by_name(view):
    return {p.name: tuple(p[axis] if axis in p.aggregates else None for axis in view.axes) for p in view.points}


def test_a_sample_label_overrides_the_trial_condition(study):
    tables = study(
        ({"reuse": "hit"}, {"ttft": [900, 900, 10, 20]}, {"labels": {"reuse": ["miss", "miss", "hit", None]}})
    )
    assert list(values_by_name(build_view(tables, ["ttft"], {"reuse": ["hit"]})).values()) == [(15,)]


def test_a_filter_does_not_apply_to_a_metric_that_never_states_the_key(study):
    tables = study(*(({"model": "a", "depth": d}, {"ttft": d}) for d in (1, 2)), ({"model": "a"}, {"nll": 3}))
    view = build_view(tables, ["ttft", "nll"], {"depth": ["2"]})
    assert values_by_name(view) == {"a": (2, 3)}
    assert "does not apply to NLL" in view.notes[0]


def test_two_bases_never_share_an_axis(study):
    tables = study(({"quant": "a"}, {"nll@wiki": 1, "nll@code": 5}), ({"quant": "b"}, {"nll@wiki": 2}))
    view = build_view(tables, ["nll"])
    assert (values_by_name(view), view.axes[0].bases) == ({"a": (1,), "b": (2,)}, ("wiki", "code"))
    assert values_by_name(build_view(tables, ["nll"], {"nll.basis": ["code"]})) == {"a": (5,)}


def test_two_units_of_an_unregistered_metric_never_share_an_axis():
    trial = '{"measurements": [{"metric": "energy", "value": %d, "unit": "%s"}]}'
    content = '{"format": "inferdeck.result/1", "trials": [%s, %s]}' % (trial % (5, "J"), trial % (7, "Wh"))  # noqa: UP031
    list(Catalog().ingest([InputFile("s", "f", content.encode)], Options()))
    view = build_view(Catalog().load(["s"]), ["energy"])
    assert (view.axes[0].format(view.points[0][view.axes[0]]), len(view.axes[0].bases)) == ("5 J", 2)


def test_after_a_filter_on_labels_only_samples_count(study):
    tables = study(
        ({}, {"ttft": [1, 9], "ttft:median": 5}, {"labels": {"reuse": ["hit", "miss"]}}), ({}, {"ttft:median": 70})
    )
    assert list(values_by_name(build_view(tables, ["ttft"], {"reuse": ["hit"]})).values()) == [(1,)]


@pytest.mark.parametrize("basis", ["decode kernels", "decode steps", "my run, prefill tokens"])
def test_the_wording_of_a_basis_does_not_create_a_phase(study, basis):
    view = build_view(study(({}, {f"ttft@{basis}": 5})), ["ttft"])
    assert "phase" not in view.points[0].shared


def test_a_trial_without_samples_is_a_repeat_of_one_that_labels_its_phases(study):
    tables = study(
        ({}, {"cache_hit_rate@decode steps": 0.9, "step_time": [9, 1]}, {"labels": {"phase": ["prefill", "decode"]}}),
        ({}, {"cache_hit_rate@decode steps": 0.3}),
    )
    view = build_view(tables, ["cache_hit_rate"])
    assert [(point.shared["phase"], point[view.axes[0]]) for point in view.points] == [("decode", pytest.approx(0.6))]
