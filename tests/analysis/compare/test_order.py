"""The order in which a comparison's pairs are shown, and a tolerance of 0."""

import json

import inferdeck
from inferdeck.api.questions.compare import compare

A, B = {"arm": "a"}, {"arm": "b"}
SIZES = {"same": 100, "slightly": 101, "halved": 50, "doubled": 200, "larger": 120, "tenth": 10}


def sizes(study):
    trials = [(A | {"model": model}, {"model_bytes": 100}) for model in SIZES]
    trials += [(B | {"model": model}, {"model_bytes": size}) for model, size in SIZES.items()]
    return study(*trials, (A | {"model": "once"}, {"ttft": 10}), (B | {"model": "once"}, {"ttft": 900}))


def test_the_largest_changes_come_first_except_in_json(study):
    answer = compare(sizes(study), A, B, [], {})
    order = ["once", "tenth", "doubled", "halved", "larger", "slightly", "same"]
    assert answer.display_table["Conditions"].to_list() == order
    assert answer.table["Conditions"].to_list() == [f"model={model}" for model in order]
    assert [pair["conditions"]["model"] for pair in answer.to_dict()["pairs"]] == [*sorted(SIZES), "once"]


def test_a_list_that_will_be_cut_off_starts_with_all_the_worse_pairs(study):
    pairs = compare(sizes(study), A, B, [], {}).result.pairs.largest_first(3)
    assert [pair.configuration for pair in pairs[:4]] == ["doubled", "larger", "once", "tenth"]


def test_a_tolerance_of_zero_lets_no_change_through(study, cli):
    sizes(study)
    answer = inferdeck.Store().compare("s", baseline=A, candidate=B, tolerance=0).to_dict()
    verdicts = {pair["conditions"]["model"]: pair["verdict"] for pair in answer["pairs"]}
    assert (answer["tolerance"], verdicts["slightly"], verdicts["same"]) == (0, "worse", "equivalent")
    for text in ("0", "0%"):
        sides = "--baseline", "arm=a", "--candidate", "arm=b"
        assert json.loads(cli("compare", "--study", "s", *sides, "--tolerance", text, "--json")[1]) == answer


def test_metrics_with_no_direction_give_no_pairs(study):
    answer = compare(study((A, {"own": 1}), (B, {"own": 2})), A, B, [], {})
    assert (answer.to_dict()["pairs"], answer.display_table.height, answer.check.status) == ([], 0, 1)
