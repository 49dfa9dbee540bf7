"""The form that estimates a model's memory from its config, and its answer."""

from typing import Any

import streamlit as st

from ...api.questions.fit import CHOICES, MAX_SIZE, OUTPUT_LEN, FitAnswer, fit
from ...schemas.conditions import as_number
from ...schemas.errors import InferdeckError
from ..server import access
from . import answers, charts, text

SIZES = {"prompt_len": 4096, "output_len": OUTPUT_LEN, "batch_size": 1}
LABELS = {"dtype": "Precision", "weights": "Weights", "kv_cache": "KV cache"}
HELP = {
    "dtype": "auto is the precision that the config states.",
    "weights": "int8 and int4 are bitsandbytes' LLM.int8 and NF4.",
    "kv_cache": "recompute keeps no cache. quantized is fp8.",
}


def show() -> None:
    """Only the button starts an estimate, and never a link, since it reads a file or asks the hub."""
    if access.read_only():
        st.info(
            "This dashboard is read-only, and an estimate reads the server's files or asks the Hugging Face hub. "
            "Start it with `--allow-writes`, or run `inferdeck fit`."
        )
        return
    fields = _read_url()
    _form(fields)
    outcomes: dict[str, FitAnswer | str] = st.session_state.setdefault("fit:outcomes", {})  # so that Back is instant
    if st.session_state.get("fit:asked") == repr(fields):
        with st.spinner("Tracing the model's code…", show_time=True):
            outcomes[repr(fields)] = _estimate(fields)
            del st.session_state["fit:asked"]
    outcome = outcomes.get(repr(fields))
    if outcome is None:
        st.caption(
            "Press Estimate to see how much GPU memory a model needs in the transformers engine. "
            "Only its config is read, so this needs no weights and no GPU."
        )
    elif isinstance(outcome, str):
        st.error(text.literal(outcome))
    else:
        answers.summary(outcome)
        charts.show(outcome.charts[0], "fit", with_table=False)
        with st.container(width=420):
            text.wrapped_table(outcome.display_table)
        text.notes(outcome.notes)


def _read_url() -> dict[str, Any]:
    fields: dict[str, Any] = {"model": "", **SIZES, **{name: CHOICES[name][0] for name in CHOICES}, "capacity": None}
    for name in fields:
        if not (linked := st.query_params.get(name, "").strip()):
            continue
        number = as_number(linked) or 0
        if name == "model" or linked in CHOICES.get(name, ()):
            fields[name] = linked
        elif name in SIZES and 1 <= number <= MAX_SIZE and number == int(number):
            fields[name] = int(number)
        elif name == "capacity" and 0 < number <= MAX_SIZE:
            fields[name] = float(number)
        else:
            st.warning(text.literal(f"The link asks for {name}={linked}, which is not available here."))
    return fields


def _form(fields: dict[str, Any]) -> None:
    keys = {name: f"fit:{name}:{fields}" for name in fields}  # new widgets for each URL, so that Back restores them

    def submit() -> None:
        typed = {name: st.session_state[key] for name, key in keys.items()}
        typed |= {"model": typed["model"].strip(), "capacity": typed["capacity"] or None}
        parameters = {name: str(value).removesuffix(".0") for name, value in typed.items() if value and name != "model"}
        kept = {name: st.query_params.get_all(name) for name in st.query_params if name not in fields}
        st.query_params.from_dict(kept | {"model": typed["model"]} | parameters)
        st.session_state["fit:asked"] = repr(typed)

    with st.form("fit", border=False):
        model, *sizes, capacity = st.columns([3, 1, 1, 1, 1])
        placeholder = "A Hugging Face id, a folder or a config.json"
        model.text_input("Model", fields["model"], key=keys["model"], placeholder=placeholder)
        for name, column in zip(SIZES, sizes, strict=True):
            column.number_input(text.condition_label(name), 1, MAX_SIZE, fields[name], key=keys[name])
        capacity.number_input(
            "Capacity (GiB)",
            0.0,
            float(MAX_SIZE),
            fields["capacity"],
            step=1.0,
            format="%g",
            key=keys["capacity"],
            placeholder="To see if it fits",
        )
        *selects, button = st.columns([1, 1, 1, 4], vertical_alignment="bottom")
        for (name, options), column in zip(CHOICES.items(), selects, strict=True):
            column.selectbox(LABELS[name], options, options.index(fields[name]), key=keys[name], help=HELP[name])
        button.form_submit_button("Estimate", on_click=submit, type="primary")


def _estimate(fields: dict[str, Any]) -> FitAnswer | str:
    options: dict[str, Any] = fields | {"capacity": fields["capacity"] and f"{fields['capacity']}GiB"}
    try:
        return fit(**options)
    except InferdeckError as error:
        return str(error)
