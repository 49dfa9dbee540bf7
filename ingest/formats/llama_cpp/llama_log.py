"""What llama.cpp's programs print while they load a model, whichever program it is."""

import re
from dataclasses import dataclass, field

from ....schemas.records import Measurement
from ...parsing.document import Document
from ...parsing.fields import Field, at_line, derived, measured, stated
from ...parsing.numbers import NUMBER

ENGINE = "llama.cpp"
OUT_OF_MEMORY = re.compile(r"out ?of ?(?:device|host)? ?memory|failed to allocate|allocation of size \d+ failed", re.I)

_QUANT = re.compile(r"[-._]((?:UD-)?(?:[IT]?Q\d\w*|B?FP?16|FP?32|MXFP4\w*))$", re.I)
_SIZES = {"Small": "S", "Medium": "M", "Large": "L"}
_STARTS = re.compile(
    r"build ?[:=] \d+ \(|(?:cuda_init|vulkan): found|loaded meta data|loading model '|tokenizing", re.I
)
_ENDS = re.compile(r"final estimate|eval time =|same top p:|\| *t/s *\||S_TG t/s|generation: .{1,30} t/s", re.I)
_FILE = re.compile(r"(?:tensors from|loading model) '?(.{1,1000}?\.gguf)", re.I)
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
    """One start of a program."""

    lines: list[Field] = field(default_factory=list)
    devices: dict[str, str] = field(default_factory=dict)
    model: dict[str, str] = field(default_factory=dict)  # file and type
    settings: dict[str, str] = field(default_factory=dict)
    sizes: list[Measurement] = field(default_factory=list)
    caches: list[Measurement] = field(default_factory=list)  # sliding-window models have two

    @property
    def text(self) -> str:
        return "\n".join(line.value for line in self.lines)

    def conditions(self, *keys: str) -> dict[str, str]:
        """What ran, with these of its settings."""
        model, quant = identity(self.model.get("file"), self.model.get("type"))
        chosen = {key: self.settings.get(key) for key in keys}
        return stated(
            model=model, quant=quant, engine=ENGINE, device=", ".join(self.devices.values()) or None, **chosen
        )

    def measurements(self) -> list[Measurement]:
        if len(self.caches) < 2:
            return self.sizes + self.caches
        formula = " + ".join(one.pointer for one in self.caches)
        return self.sizes + measured(derived("kv_cache_bytes", sum(one.value for one in self.caches), formula))


def runs(document: Document) -> list[Run]:
    found, ended, draft, loads = [Run()], False, False, 0
    for number, text in enumerate(document.lines, 1):
        if ended and _STARTS.search(text):
            found.append(Run())
            ended, draft, loads = False, False, 0
        run, line = found[-1], at_line(document, number, text)
        run.lines.append(line)
        draft = draft or "loading draft model" in text
        if "loaded meta data" in text and not draft:
            loads += 1
            if loads > 1:  # the load before this one came to nothing
                run.model, run.settings, run.sizes, run.caches = {}, {}, [], []
        if len(text) < 1000 and not draft:
            _take(run, line)
        ended = ended or bool(_ENDS.search(text[:1000]))
    return found


def identity(path: str | None, file_type: str | None) -> tuple[str | None, str | None]:
    """The model and its quantisation. A file's name says more than its type: Q4_K_M_IMAT, UD-Q4_K_XL."""
    stem = re.sub(r"(-\d{5}-of-\d{5})?\.(gguf|bin)$", "", re.split(r"[/\\]", path or "")[-1], flags=re.I)
    found = _QUANT.search(stem)
    model = stem[: found.start()] if found else stem
    quant = found[1].upper() if found else file_type and _quant(file_type)
    return (None if model in ("", "ggml-model", "model") else model), quant or None


def switch(value: str | None) -> str | None:
    words = {"0": "false", "off": "false", "disabled": "false", "1": "true", "on": "true", "enabled": "true"}
    return value and (words | {"-1": "default", "auto": "default"}).get(value.lower(), value.lower())


def _quant(file_type: str) -> str:
    name = re.sub(r"^(mostly|all) | \(guessed\)| - [\d.]+ bpw| MoE", "", file_type.strip(), flags=re.I)
    name = re.sub(r" - (Small|Medium|Large)", lambda size: f"_{_SIZES[size[1].title()]}", name, flags=re.I)
    return {"IQ3_S MIX": "IQ3_M", "Q2_K_M": "Q2_K"}.get(name.upper(), name.upper())


def _take(run: Run, line: Field) -> None:
    text = line.value
    if found := _DEVICE.search(text):
        run.devices[found[1] or found[3]] = found[2] or found[4]
    elif found := _METAL.search(text):
        run.devices["0"] = found[1].strip()
    elif found := _FILE.search(text):
        run.model["file"] = found[1]
    elif found := _TYPE.search(text):
        run.model["type"] = found[1]
    elif found := _SIZE.search(text):
        run.sizes += measured(line.part(found[1]).measure("model_bytes", f"{found[2][0].upper()}iB"))
    elif found := _LOAD.search(text):
        run.sizes += measured(line.part(found[1]).measure("load_time", "ms"))
    elif found := _KV.search(text):
        run.caches += measured(line.part(found[1]).measure("kv_cache_bytes", "MiB"))
        if types := _KV_TYPES.search(text):
            run.settings |= {"type_k": types[1].lower(), "type_v": types[2].lower()}
    elif found := _SETTING.search(text):
        key = (found[1] or "gpu_layers").lower()
        run.settings[key] = (switch(found[2]) if key == "flash_attn" else found[2]) or found[3]
        run.caches = [] if key == "n_ctx" else run.caches  # a new context has new caches
