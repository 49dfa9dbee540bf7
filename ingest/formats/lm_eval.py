"""lm-evaluation-harness, as JSON or its printed table: one trial, with each task as the basis of its scores."""

import re
from dataclasses import replace

from ...schemas.conditions import as_number
from ...schemas.records import Measurement, Trial
from ..extract.conditions import as_conditions, condition_value, settings_of
from ..extract.measurements import drop_missing
from ..parsing.arguments import parse_arguments
from ..parsing.document import Document
from ..parsing.fields import Field
from ..parsing.records import find_objects, find_tables, table_rows
from ..parsing.tables import Table, is_number

NAME, VERSION = "lm-eval", 2

# None of them is a token's perplexity or NLL. LAMBADA's `perplexity` covers only each passage's last word.
SCORES = {
    **dict.fromkeys(("acc", "acc_norm", "exact_match", "em", "qem", "pass@1", "pass_at_1"), ("accuracy", "ratio")),
    **dict.fromkeys(("perplexity", "ppl"), ("last_word_perplexity", "")),
    "word_perplexity": ("word_perplexity", ""),
    "bits_per_byte": ("bits_per_byte", "bits/byte"),
}
LOADERS = ("load_in_4bit", "load_in_8bit", "autogptq", "gptqmodel")
NOT_SETTINGS = r"pretrained|model|tokenizer|trust_remote_code|revision|cache_dir|base_url|device|quantization|.*_path"

_HEADING = re.compile(r"(?<![\w-])([\w-]+) \((.{0,5000}?)\), (?:gen_kwargs|limit)")


def recognises(document: Document) -> bool:
    return bool(_files(document) or _tables(document))


def read(document: Document) -> list[Trial]:
    document.note("Each task is a basis of its own, so one task is shown at a time.")
    return [*map(_json_trial, _files(document)), *(_table_trial(document, table) for table in _tables(document))]


def _files(document: Document) -> list[Field]:
    files = find_objects(document, "results")
    candidates = (file for file in files if any(map(file.has, ("versions", "configs", "config_general"))))
    return [
        file
        for file in candidates
        if file["results"].has() and all(task.has() for task in file["results"].members().values())
    ]


def _tables(document: Document) -> list[Table]:
    return [table for task in ("Tasks", "Task") for table in find_tables(document, task, "Version", "Metric", "Value")]


def _json_trial(file: Field) -> Trial:
    measurements = []
    limit = condition_value(file.at("config.limit", "config_general.max_samples"))
    for task, scores in file["results"].members().items():
        shots = file.at("n-shot")[task] if file.at("n-shot").has() else file.at("config.num_fewshot")
        version = file.at("versions")[task] if file.at("versions").has() else file.at()
        for key, field in scores.members().items():
            name, _, filter_name = key.partition(",")
            if name.lower() not in ("alias", "name") and (type(field.value) is float or is_number(str(field.value))):
                score = _score(field, name, task, condition_value(version), condition_value(shots), filter_name, limit)
                measurements += _with_stderr(score, scores[key.replace(name, f"{name}_stderr", 1)])
    model = file.at("model_name", "config.model_name", "config_general.model_name")
    conditions = _conditions(
        file.at("config.model_args"), condition_value(file.at("config.model")), condition_value(model)
    )
    return Trial(conditions, "ok", measurements)


def _table_trial(document: Document, table: Table) -> Trial:
    above = "\n".join(document.lines[max(0, table.line - 4) : table.line])
    heading = _HEADING.search(above)
    limit = re.search(r"limit: ([\d.]+)", above)
    measurements: list[Measurement] = []
    task_info: dict[str, str | None] = {}
    for row in table_rows(document, table):
        if task := row.at("Tasks", "Task").text():  # a task's further rows leave these empty
            task_info = {"task": task.lstrip("- "), "version": condition_value(row["Version"])}
        task_info |= as_conditions(filter=row["Filter"], shots=condition_value(row["n-shot"]))
        version, shots, filter_name = (task_info.get(key) for key in ("version", "shots", "filter"))
        sample_limit = limit and condition_value(row.with_value(limit[1]))
        score = _score(
            row["Value"], row["Metric"].value, task_info.get("task") or "", version, shots, filter_name, sample_limit
        )
        measurements += _with_stderr(score, row["Stderr"])
    arguments = Field(heading[2] if heading else "", "", document)
    return Trial(_conditions(arguments, heading[1] if heading else None, None), "ok", measurements)


def _score(
    field: Field,
    key: str,
    task: str,
    version: str | None,
    shots: str | None,
    filter_name: str | None,
    limit: str | None,
) -> list[Measurement]:
    key = key.lower()
    if "stderr" in key or key in ("samples", "sample_len"):
        return []
    name, unit = SCORES.get(key, (f"lm_eval_{key}", ""))
    if name == "accuracy" and (field.number() or 0) > 1:  # a few tasks score out of 100
        name, unit = f"lm_eval_{key}", ""
    basis = (
        f"{task} v{version}" if version else task,
        name == "accuracy" and key,
        filter_name != "none" and filter_name,
        shots and f"{shots}-shot",
        limit and f"limit {limit}",
    )
    return drop_missing(field.measure(name, unit, basis=", ".join(part for part in basis if part)))


def _with_stderr(scores: list[Measurement], field: Field) -> list[Measurement]:
    """Add the standard error of the score, if there is one. It is not bound by the metric's own range."""
    error = as_number(str(field.value))
    if not scores or error is None or error < 0:
        return scores
    return [*scores, replace(scores[0], stat="stderr", value=error, pointer=field.pointer, raw=str(field.value))]


def _conditions(arguments: Field, backend: str | None, model: str | None) -> dict[str, str]:
    if not arguments.has():
        text = re.sub(r"'(\w+)': ", r"\1=", str(arguments.value or "")).strip("{}")
        arguments = arguments.with_value(parse_arguments(text))
    model_name = condition_value(arguments.at("pretrained", "model")) or model
    settings = {key: value.removeprefix("torch.") for key, value in settings_of(arguments, NOT_SETTINGS).items()}
    loader = next((key for key in LOADERS if settings.get(key, "false") != "false"), None)
    settings = {key: value for key, value in settings.items() if key not in LOADERS}
    quantization = condition_value(arguments["quantization"]) or loader
    return settings | as_conditions(model=model_name, quantization=quantization, harness_backend=backend)
