"""Caveats that a derivation puts on its values, on synthetic trials."""

from inferdeck import Store


def test_a_mean_from_a_mean_has_a_caveat_beside_a_mean_of_samples(study):
    study(({"arm": "samples"}, {"tpot": [10, 40]}), ({"arm": "summary"}, {"tpot:mean": 25, "tpot:median": 25}))
    for stat, has_caveat in (("mean", True), ("median", False)):
        caveats = Store().table("s", metric=f"user_throughput:{stat}").caveats
        assert ("mixed means" in [caveat.kind for caveat in caveats]) == has_caveat


def test_a_quantized_reference_has_a_caveat_and_each_basis_names_its_own(study):
    study(
        ({"quant": "F16"}, {"perplexity@wiki": 10}),
        ({"quant": "Q8_0"}, {"perplexity@wiki": 11, "perplexity@code": 2}),
        ({"quant": "Q4_0"}, {"perplexity@wiki": 12, "perplexity@code": 3}),
    )
    assert not Store().pick("s", minimize="perplexity_change").caveats
    answer = Store().pick("s", minimize="perplexity_change", where="perplexity_change.basis=code")
    assert [caveat.kind for caveat in answer.caveats] == ["quantized reference"]
    assert any("Q8_0 on 'code'" in note for note in answer.notes)


def test_a_cost_from_nominal_lengths_and_one_price_for_two_gpus_have_caveats(study):
    lengths = {"prompt_len": 300, "output_len": 100}
    study(*(({"gpu": gpu} | lengths, {"output_throughput": 250}) for gpu in ("H100", "L4")))
    caveats = Store().table("s", metric="total_token_cost", price=2).caveats
    assert [caveat.kind for caveat in caveats] == ["nominal lengths", "price", "single run"]


def test_a_perplexity_change_has_the_basis_that_was_chosen_for_its_input(study):
    scores = {"F16": (10, 2), "Q4_0": (11, 3)}
    study(*(({"quant": quant}, {"perplexity@a": a, "perplexity@b": b}) for quant, (a, b) in scores.items()))
    answer = Store().pick("s", maximize="perplexity_change", where="perplexity.basis=b")
    assert answer.to_dict()["winner"]["values"] == {"perplexity_change": 0.5}
