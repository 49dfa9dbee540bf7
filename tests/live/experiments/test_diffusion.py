"""The `diffusion` experiment: what the denoiser is shown at each call, the judge, and whole runs."""

import statistics

import pytest
import torch

from inferdeck.live import presets
from inferdeck.live.engines.transformers import checkpoints, loading
from inferdeck.live.experiments import diffusion
from inferdeck.live.experiments.diffusion import judging, passages
from inferdeck.live.experiments.diffusion.sampling import Sampler, special_tokens
from inferdeck.live.prompts import texts
from inferdeck.schemas.specs.base import SpecError
from inferdeck.schemas.specs.parser import validate

MASK = 1
PROMPT = torch.arange(10, 22).view(3, 4)
REFILL = {"method": "refill", "K": 3, "p": 0.3, "R": 2}
CONTROLS = [{"method": "ar"}, {"method": "real text"}]


@pytest.fixture(scope="module")
def settings(tiny, tmp_path_factory):
    text = tmp_path_factory.mktemp("text") / "short.txt"
    text.write_text(texts.read()[:3000], encoding="utf-8")

    def build(*arms, **more):
        small = {"experiment": "diffusion", "device": "cpu", "text": str(text), "texts": 4, "kept": 3}
        small |= {"model": tiny("Bert", "MaskedLM"), "ar_model": tiny(num_hidden_layers=1), "judge": tiny()}
        small |= {"workloads": [{"prompt_len": 4, "output_len": 10, "batch_size": 2}]}
        return small | more | {"arms": [{"name": f"arm {i}"} | arm for i, arm in enumerate(arms)]}

    return build


@pytest.fixture
def draw(settings):
    """Sample ten tokens per prompt. Return them with each call's input and probabilities. `bias` shifts logits."""

    @torch.inference_mode()
    def tokens(arm, top_k=50, seed=0, bias=0):
        spec, inputs, probabilities = validate(settings(arm)), [], []
        loaded = diffusion.load(spec, spec.arms[0])

        def watch(model, _, arguments, output):
            output.logits += bias
            inputs.append(arguments["input_ids"].clone())
            probabilities.append(output.logits.index_fill(-1, torch.tensor([0, MASK]), -torch.inf).softmax(-1))

        loaded.model.register_forward_hook(watch, with_kwargs=True)
        sampler = Sampler(loaded, top_k, seed)
        drawn = sampler.generate(spec.arms[0], PROMPT, 10)
        assert sampler.calls == len(inputs)
        return drawn, inputs, probabilities

    return tokens


@pytest.mark.parametrize(
    ("arm", "masked"),
    [
        ({"K": 1}, [10]),
        ({"K": 10, "unmask": "most confident"}, list(range(10, 0, -1))),
        (REFILL, [10, 7, 4, 3, 3]),
        (REFILL | {"p": 1.0, "remask": "least confident"}, [10, 7, 4, 10, 10]),
    ],
)
def test_calls_are_k_plus_r_and_the_mask_token_is_never_sampled(draw, arm, masked):
    drawn, inputs, _ = draw(arm, bias=50 * (torch.arange(400) <= MASK))
    assert [(ids == MASK).sum(1).tolist() for ids in inputs] == [[n] * 3 for n in masked]
    assert all(torch.equal(ids[:, :4], PROMPT) for ids in inputs)
    assert drawn.shape == (3, 10) and drawn.min() > MASK
    visible = inputs[-1][:, 4:] != MASK
    assert torch.equal(drawn[visible], inputs[-1][:, 4:][visible])


def test_confidence_is_a_tokens_probability_when_it_was_committed(draw):
    drawn, inputs, probabilities = draw({"K": 2, "unmask": "most confident"}, top_k=1)
    confidences = [item[:, 4:].max(-1).values for item in probabilities]
    first = inputs[1][:, 4:] != MASK
    assert torch.equal(first, confidences[0] >= confidences[0].topk(5).values[:, -1:])

    arm = {"method": "refill", "K": 2, "unmask": "most confident", "p": 0.3, "R": 1, "remask": "least confident"}
    refilling = draw(arm, top_k=1)[1][2][:, 4:]
    committed = torch.where(first, *confidences)
    assert torch.equal(refilling, drawn.scatter(1, committed.topk(3, largest=False).indices, MASK))


def test_a_seed_fixes_the_text(draw):
    first, again, other = (draw(REFILL, seed=seed)[0] for seed in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)


@pytest.mark.parametrize(
    ("temperature", "top_k", "expected"),
    [(1.0, 0, [0.5, 0.3, 0.2]), (0.5, 0, [25 / 38, 9 / 38, 4 / 38]), (1.0, 2, [5 / 8, 3 / 8, 0])],
)
def test_tokens_are_drawn_in_proportion(settings, temperature, top_k, expected):
    spec = validate(settings({"K": 1}))
    logits = torch.tensor([9, 9, 0.5, 0.3, 0.2]).log().repeat(1, 20_000, 1)
    tokens, _ = Sampler(diffusion.load(spec, spec.arms[0]), top_k, 0)._sample(logits, temperature)
    assert (tokens[0].bincount(minlength=5) / 20_000).tolist() == pytest.approx([0, 0, *expected], abs=0.01)


def test_the_autoregressive_control_with_one_choice_is_greedy(draw):
    drawn, inputs, probabilities = draw({"method": "ar"}, top_k=1)
    assert torch.equal(drawn, torch.cat([item.argmax(-1) for item in probabilities], 1))
    assert torch.equal(torch.cat(inputs, 1), torch.cat([PROMPT, drawn[:, :-1]], 1))


def test_logits_that_are_not_finite_are_an_error(draw):
    with pytest.raises(SpecError, match="not finite"):
        draw({"K": 2}, bias=torch.nan)


def test_diversity_matches_a_worked_example():
    # 1-2 2-2 2-1 1-2, then 2-2 2-2 2-3 3-1: five distinct pairs of eight, three of them a token twice.
    measurements = judging.diversity([[1, 2, 2, 1, 2], [2, 2, 2, 3, 1]])
    assert {item.metric: item.value for item in measurements} == {"distinct_2": 5 / 8, "duplicate_rate": 3 / 8}


def test_the_judge_scores_only_the_continuation_with_the_librarys_loss(settings):
    spec = validate(settings({"K": 1}))
    judge = loading.load_model(spec, judging.model_settings(spec))
    prompt, rest = (judge.checkpoint.tokenizer(part)["input_ids"] for part in ("Do not Bodies", " act upon Light"))
    loss = judge.model(torch.tensor([prompt + rest]), labels=torch.tensor([[-100] * len(prompt) + rest])).loss
    assert judging.continuation_nll(judge, "Do not Bodies", " act upon Light") == pytest.approx(loss.item())


def test_a_run_has_the_example_logs_names_and_every_arm_the_same_prompts(run, settings, values_of, device):
    reading = run(**settings({"K": 5}, REFILL, *CONTROLS, device=device))
    conditions = [[item.conditions.get(key) for key in ("arm", "K", "p", "R")] for item in reading.trials]
    assert [list(filter(None, item)) for item in conditions] == [
        ["diffusion", "5"],
        ["refill", "3", "0.3", "2"],
        ["ar"],
        ["real text"],
    ]
    *timed, real_model = map(values_of, reading.trials)
    assert real_model.keys() == {"nll", "distinct_2", "duplicate_rate"}
    assert [item["model_calls"] for item in timed] == [5, 5, 10]
    for item in timed:
        assert item["output_throughput"] == pytest.approx([2 * 10 / ms * 1000 for ms in item["e2e"]])
        assert len(item["e2e"]) == 2
        assert item["tensor_peak" if device == "cpu" else "vram_peak_allocated"] > item["model_bytes"]

    judged = [trial.series[-1] for trial in reading.trials]
    assert len({(series.basis, *series.labels["prompt_text"]) for series in judged}) == 1
    assert [text is None for text in judged[0].labels["generated_text"]] == [False, False, False, True]
    assert all(text in texts.read() for text in judged[-1].labels["generated_text"][:3])
    losses = judged[1].values["nll"]
    nll = {item.stat: item.value for item in reading.trials[1].measurements if item.metric == "nll"}
    assert (nll["value"], nll["stderr"]) == pytest.approx((statistics.fmean(losses), statistics.stdev(losses) / 2))


def test_the_judge_is_loaded_after_timing_and_then_freed(run, settings, monkeypatch):
    events, judges, load, generate = [], [], loading.load_model, Sampler.generate

    def recording_load(spec, model_settings):
        loaded = load(spec, model_settings)
        if model_settings.model == spec.judge:
            events.append("judge")
            judges.append(loaded.model)
        return loaded

    def generating(*arguments):
        events.append("generate")
        assert all(judge.device.type == "meta" for judge in judges)
        return generate(*arguments)

    monkeypatch.setattr(loading, "load_model", recording_load)
    monkeypatch.setattr(Sampler, "generate", generating)
    reading = run(**settings({"K": 2}, workloads=[{"output_len": n, "batch_size": 4} for n in (4, 6)]))
    assert [trial.status for trial in reading.trials] == ["ok", "ok"]
    assert events == [*["generate"] * 3, "judge"] * 2  # warm-up, time, memory


def test_a_judge_that_fails_leaves_the_other_metrics(run, settings, values_of, monkeypatch):
    monkeypatch.setattr(judging, "continuation_nll", lambda *_: 1 / 0)
    reading = run(**settings({"K": 2}))
    assert reading.trials[0].status == "partial"
    assert {"nll", "e2e", "distinct_2"} & values_of(reading.trials[0]).keys() == {"e2e", "distinct_2"}
    assert "arm 0 has no NLL. ZeroDivisionError" in reading.notes[-1]


@pytest.mark.parametrize(
    ("arm", "more", "cause"),
    [
        ({"method": "refill", "K": 2}, {}, "refill needs p and R"),
        ({"K": 2, "R": 1}, {}, 'method = "diffusion" takes no R'),
        ({"K": 11}, {}, "has 11 steps, but only 10 tokens"),
        (REFILL | {"p": 0.01}, {}, "would refill none of 10 tokens"),
        ({"K": 2}, {"texts": 5}, "not a whole number of batches of 2"),
        ({"K": 2}, {"texts": 400}, "400 passages of 14 need 5,614"),
    ],
)
def test_a_spec_that_cannot_run_is_refused(run, settings, arm, more, cause):
    with pytest.raises(SpecError, match=cause):
        run(**settings(arm, **more))


def test_models_in_the_wrong_role_are_refused(run, settings, tiny):
    with pytest.raises(SpecError, match="generates with the judge"):
        run(**settings({"method": "ar"}, ar_model=tiny()))
    with pytest.raises(SpecError, match="AutoModelForMaskedLM cannot load"):
        run(**settings({"K": 2}, model=tiny()))
    with pytest.raises(SpecError, match="is not causal"):
        run(**settings({"K": 2}, judge=tiny("Bert", "MaskedLM")))


def test_every_refill_arm_of_the_preset_has_a_plain_arm_of_equal_calls():
    arms = presets.load("diffusion").arms
    assert {arm.K + arm.R for arm in arms if arm.R} <= {arm.K for arm in arms if arm.method == "diffusion"}
    assert {arm.method for arm in arms} == {"ar", "real text", "diffusion", "refill"}


@pytest.mark.download
@torch.inference_mode()
def test_with_real_models_nll_falls_from_2_steps_to_16(settings, real_model):
    named = {"model": real_model("FacebookAI/roberta-base"), "judge": real_model("EleutherAI/pythia-70m")}
    workloads = [{"prompt_len": 4, "output_len": 16, "batch_size": 4}]
    spec = validate(settings({"K": 2}, {"K": 16}, workloads=workloads, **named))
    loaded, selected = diffusion.load(spec, spec.arms[0]), passages.choose(spec, spec.workloads[0])
    tokenizer = checkpoints.find(spec.model).tokenizer
    assert special_tokens(tokenizer) == ([tokenizer.bos_token_id], [tokenizer.eos_token_id])
    prompts, scores = [item.prompt_ids(tokenizer, 4) for item in selected], []
    for arm in spec.arms:
        drawn = Sampler(loaded, spec.top_k, spec.seed).generate(arm, torch.tensor(prompts), 16).tolist()
        continuations = [passages.decode_continuation(tokenizer, *pair) for pair in zip(prompts, drawn, strict=True)]
        assert not any("<mask>" in text for text in continuations)
        scores.append(
            judging.score_texts(spec, [item.prompt for item in selected], continuations).measurements[0].value
        )
    assert scores[1] < scores[0] - 0.3
