"""lm-evaluation-harness, as JSON or its printed table: one trial, with each task as the basis of its scores."""

import re

from ...schemas.records import Measurement, Trial
from ..parsing import fields
from ..parsing.document import Document
from ..parsing.fields import Field, measured, setting, settings, stated
from ..parsing.tables import Table, is_figure
from ..serving import assignments

NAME, VERSION = "lm-eval", 1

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
    return [*map(_saved, _files(document)), *(_printed(document, table) for table in _tables(document))]


def _files(document: Document) -> list[Field]:
    files = fields.objects(document, "results")
    marked = (file for file in files if any(map(file.has, ("versions", "configs", "config_general"))))
    return [
        file for file in marked if file["results"].has() and all(t.has() for t in file["results"].members().values())
    ]


def _tables(document: Document) -> list[Table]:
    return [
        table for task in ("Tasks", "Task") for table in fields.tables(document, task, "Version", "Metric", "Value")
    ]


def _saved(file: Field) -> Trial:
    measurements = []
    limit = setting(file.at("config.limit", "config_general.max_samples"))
    for task, scores in file["results"].members().items():
        shots = file.at("n-shot")[task] if file.at("n-shot").has() else file.at("config.num_fewshot")
        version = file.at("versions")[task] if file.at("versions").has() else file.at()
        for key, field in scores.members().items():
            name, _, kept = key.partition(",")
            if name.lower() not in ("alias", "name") and (type(field.value) is float or is_figure(str(field.value))):
                measurements += _score(field, name, task, setting(version), setting(shots), kept, limit)
    model = file.at("model_name", "config.model_name", "config_general.model_name")
    conditions = _conditions(file.at("config.model_args"), setting(file.at("config.model")), setting(model))
    return Trial(conditions, "ok", measurements)


def _printed(document: Document, table: Table) -> Trial:
    above = "\n".join(document.lines[max(0, table.line - 4) : table.line])
    heading, limit = _HEADING.search(above), re.search(r"limit: ([\d.]+)", above)
    measurements: list[Measurement] = []
    known: dict[str, str | None] = {}
    for row in fields.rows(document, table):
        if task := row.at("Tasks", "Task").text():  # a task's further rows leave these empty
            known = {"task": task.lstrip("- "), "version": setting(row["Version"])}
        known |= stated(kept=row["Filter"], shots=setting(row["n-shot"]))
        parts = (known.get(key) for key in ("version", "shots", "kept"))
        most = limit and setting(row.part(limit[1]))
        measurements += _score(row["Value"], row["Metric"].value, known.get("task") or "", *parts, most)
    arguments = Field(heading[2] if heading else "", "", document)
    return Trial(_conditions(arguments, heading[1] if heading else None, None), "ok", measurements)


def _score(field: Field, key: str, task: str, *parts: str | None) -> list[Measurement]:
    version, shots, kept, limit = parts
    key = key.lower()
    if "stderr" in key or key in ("samples", "sample_len"):
        return []
    name, unit = SCORES.get(key, (f"lm_eval_{key}", ""))
    if name == "accuracy" and (field.number() or 0) > 1:  # a few tasks score out of 100
        name, unit = f"lm_eval_{key}", ""
    basis = (
        f"{task} v{version}" if version else task,
        name == "accuracy" and key,
        kept != "none" and kept,
        shots and f"{shots}-shot",
        limit and f"limit {limit}",
    )
    return measured(field.measure(name, unit, basis=", ".join(part for part in basis if part)))


def _conditions(arguments: Field, backend: str | None, model: str | None) -> dict[str, str]:
    if not arguments.has():
        text = re.sub(r"'(\w+)': ", r"\1=", str(arguments.value or "")).strip("{}")
        arguments = arguments.part(assignments(text))
    named = setting(arguments.at("pretrained", "model")) or model
    own = {key: value.removeprefix("torch.") for key, value in settings(arguments, NOT_SETTINGS).items()}
    # Said outright, or a baseline would pool with the same weights loaded in fewer bits.
    loaded = next((key for key in LOADERS if own.get(key, "false") != "false"), "none" if named else None)
    own = {key: value for key, value in own.items() if key not in LOADERS}
    quantization = setting(arguments["quantization"]) or loaded
    return own | stated(model=named, quantization=quantization, harness_backend=backend)
