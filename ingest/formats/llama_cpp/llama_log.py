"""Parses what every llama.cpp program prints while it loads a model: the model, device, settings and sizes."""

import re
from dataclasses import dataclass, field

from ....schemas.records import Measurement
from ...extract.commands import find_commands
from ...extract.conditions import as_conditions
from ...extract.measurements import derived, drop_missing
from ...parsing.document import Document
from ...parsing.fields import Field, at_line
from ...parsing.numbers import NUMBER

ENGINE = "llama.cpp"

_QUANT = re.compile(r"[-._]((?:UD-)?(?:[IT]?Q\d\w*|B?FP?16|FP?32|MXFP4\w*))$", re.I)
_SIZES = {"Small": "S", "Medium": "M", "Large": "L"}
_RUN_START = re.compile(
    r"build ?[:=] \d+ \(|(?:cuda_init|vulkan): found|loaded meta data|loading model '|tokenizing", re.I
)
_RESULT_LINE = re.compile(r"final estimate|eval time =|same top p:|\| *t/s *\||S_TG t/s|generation: .{1,30} t/s", re.I)
_PROGRAM = re.compile(r"\bllama-(?:bench|batched-bench|sweep-bench|perplexity|cli|completion|server)(?:\.exe)? ")
_FILE = re.compile(r"(?:tensors from|load(?:ing)? model) '?(.{1,1000}?\.gguf)", re.I)
_TYPE = re.compile(r"(?:file type|model ftype) += (.+)", re.I)
_SIZE = re.compile(rf"(?:file|model) size += +({NUMBER}) ([GM]iB)", re.I)
_KV = re.compile(rf"(?:KV self size|llama_kv_cache\w*: size) += +({NUMBER}) Mi?B", re.I)
_KV_TYPES = re.compile(r"\bK \((\w+)\):.{0,100}?\bV \((\w+)\):", re.I)
_LOAD = re.compile(rf"\bload time = +({NUMBER}) ms", re.I)
_DEVICE = re.compile(r"\bDevice (\d+): (.{1,200}?), (?:compute cap|gfx)|ggml_vulkan: (\d+) = (.{1,200}?) \|", re.I)
_METAL = re.compile(r"ggml_metal\w*: (?:GPU name: +(?:MTL\d+ \()?|picking default device: )(Apple[^)]+)", re.I)
_SETTING = re.compile(r": (n_ctx|n_batch|n_ubatch|flash_attn) += (\w+)\s*$|offloaded (\d+)/\d+ layers", re.I)


@dataclass
class Run:
    """The part of a log from one start of a program to the next."""

    lines: list[Field] = field(default_factory=list)
    devices: dict[str, str] = field(default_factory=dict)
    model: dict[str, str] = field(default_factory=dict)  # file and type
    settings: dict[str, str] = field(default_factory=dict)
    load_measurements: list[Measurement] = field(default_factory=list)  # the model's size and load time
    kv_caches: list[Measurement] = field(default_factory=list)  # sliding-window models have two

    @property
    def text(self) -> str:
        return "\n".join(line.value for line in self.lines)

    def conditions(self, *keys: str) -> dict[str, str]:
        """Return the model, quantisation, engine and device, and the settings named by `keys`."""
        model, quant = model_and_quant(self.model.get("file"), self.model.get("type"))
        settings = {key: self.settings.get(key) for key in keys}
        return as_conditions(
            model=model, quant=quant, engine=ENGINE, device=", ".join(self.devices.values()) or None, **settings
        )

    def measurements(self) -> list[Measurement]:
        """Return the model's size, its load time, and the total size of its KV caches."""
        if len(self.kv_caches) < 2:
            return self.load_measurements + self.kv_caches
        formula = " + ".join(cache.pointer for cache in self.kv_caches)
        return self.load_measurements + drop_missing(
            derived("kv_cache_bytes", sum(cache.value for cache in self.kv_caches), formula)
        )


def split_runs(document: Document) -> list[Run]:
    """Split a log into runs. A start-up line begins a new run once the present one has printed a result."""
    runs = [Run()]
    has_result = in_draft_model = has_loaded = False
    commands = {command.line: command for command in find_commands(document, _PROGRAM)}
    for number, text in enumerate(document.lines, 1):
        if has_result and (number in commands or _RUN_START.search(text)):
            runs.append(Run())
            has_result = in_draft_model = has_loaded = False
        run = runs[-1]
        line = at_line(document, number, text)
        run.lines.append(line)
        if number in commands and not has_loaded:
            path = commands[number].at("m", "model").text() or ""
            run.model = {"file": path} if path.count(".gguf") == 1 and path.endswith(".gguf") else {}
        in_draft_model = in_draft_model or "loading draft model" in text
        if "loaded meta data" in text and not in_draft_model:
            if has_loaded:  # the previous load gave no result, so forget it
                run.model, run.settings, run.load_measurements, run.kv_caches = {}, {}, [], []
            has_loaded = True
        if len(text) < 1000 and not in_draft_model:
            _parse_line(run, line)
        has_result = has_result or bool(_RESULT_LINE.search(text[:1000]))
    return runs


def runs_by_line(document: Document) -> dict[int, Run]:
    """Return the run that each line number belongs to."""
    return {field.line: run for run in split_runs(document) for field in run.lines}


def model_and_quant(path: str | None, file_type: str | None) -> tuple[str | None, str | None]:
    """Return both, preferring the file's name, which is more specific than its type: Q4_K_M_IMAT, UD-Q4_K_XL."""
    stem = re.sub(r"(-\d{5}-of-\d{5})?\.(gguf|bin)$", "", re.split(r"[/\\]", path or "")[-1], flags=re.I)
    match = _QUANT.search(stem)
    model = stem[: match.start()] if match else stem
    quant = match[1].upper() if match else file_type and _quant_from_file_type(file_type)
    return (None if model in ("", "ggml-model", "model") else model), quant or None


def normalise_switch(value: str | None) -> str | None:
    """Spell an on/off setting as `true`, `false` or `default`."""
    spellings = {"0": "false", "off": "false", "disabled": "false", "1": "true", "on": "true", "enabled": "true"}
    return value and (spellings | {"-1": "default", "auto": "default"}).get(value.lower(), value.lower())


def _quant_from_file_type(file_type: str) -> str:
    name = re.sub(r"^(mostly|all) | \(guessed\)| - [\d.]+ bpw| MoE", "", file_type.strip(), flags=re.I)
    name = re.sub(r" - (Small|Medium|Large)", lambda size: f"_{_SIZES[size[1].title()]}", name, flags=re.I)
    return {"IQ3_S MIX": "IQ3_M", "Q2_K_M": "Q2_K"}.get(name.upper(), name.upper())


def _parse_line(run: Run, line: Field) -> None:
    """Add what one line says to the run."""
    text = line.value
    if match := _DEVICE.search(text):
        run.devices[match[1] or match[3]] = match[2] or match[4]
    elif match := _METAL.search(text):
        run.devices["0"] = match[1].strip()
    elif match := _FILE.search(text):
        run.model["file"] = match[1]
    elif match := _TYPE.search(text):
        run.model["type"] = match[1]
    elif match := _SIZE.search(text):
        run.load_measurements += drop_missing(
            line.with_value(match[1]).measure("model_bytes", f"{match[2][0].upper()}iB")
        )
    elif match := _LOAD.search(text):
        run.load_measurements += drop_missing(line.with_value(match[1]).measure("load_time", "ms"))
    elif match := _KV.search(text):
        run.kv_caches += drop_missing(line.with_value(match[1]).measure("kv_cache_bytes", "MiB"))
        if types := _KV_TYPES.search(text):
            run.settings |= {"type_k": types[1].lower(), "type_v": types[2].lower()}
    elif match := _SETTING.search(text):
        key = (match[1] or "gpu_layers").lower()
        run.settings[key] = (normalise_switch(match[2]) if key == "flash_attn" else match[2]) or match[3]
        if key == "n_ctx":  # a new context has new caches
            run.kv_caches = []
