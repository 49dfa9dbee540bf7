"""Rebuild the examples from the published originals: python examples/convert.py FOLDER QUANT_FOLDER

Only values and conditions are carried over. Prose quoted from an original is left out, as it may not be licensed.
"""

import hashlib
import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from inferdeck.api.arguments import reading_options
from inferdeck.api.studies import Catalog
from inferdeck.ingest import examples
from inferdeck.schemas.errors import RefusedError
from inferdeck.schemas.notes import QuotedNote
from inferdeck.schemas.records import Options, Reading, Trial, TrialCaveat
from inferdeck.schemas.result_file import as_document

CREDITS = {
    "diffusion-bench": "Figures from a masked-diffusion benchmark log whose author and licence are unknown.",
    "host-cache": "Figures from fakoli/anvil-serving (MIT licence).",
    "phone-chat": "Figures from ExperimentalMachines/OpenWeights-iOS (licence unknown).",
    "planner-cache": "Figures from dermitio/Planner-Cache (no licence granted).",
    "qwen-quants": "Figures from tun0000/gguf-quantization-factory (licence unknown).",
}
REMARKS = {"phone-chat": ["The model named gguf is Qwen3-0.6B."]}

QWEN = {"model": "Qwen2.5-3B-Instruct", "engine": "llama.cpp", "device": "NVIDIA GeForce RTX 4090"}
QWEN_TEXTS = {"ppl": "WikiText-2", "pplzhtw": "Chinese Wikipedia"}  # by the tool's part of the file name
QWEN_NOTES = [
    "The originals are in results/logs at commit 3feec86. Each pointer starts with its file's name.",
    "The IQ quantizations and those named IMAT used an importance matrix from English text, and ZHTW from Chinese.",
]
POLLED_VRAM = TrialCaveat(
    "polled memory",
    "VRAM is the rise in the whole card's use, polled twice a second while other programs held 1.6 to 9.1 GiB.",
    "Do not rank by small differences: IQ3_XXS reads higher than IQ3_M, whose weights are larger.",
    ["vram_increment"],
)


def convert(path: Path) -> None:
    source = Catalog().inspect(path, Options())
    reading = source.reading
    notes = [note for note in reading.notes if not isinstance(note, QuotedNote)] + REMARKS.get(reading.reader, [])
    notes.append(f"The original is {path.name}, with SHA-256 {hashlib.sha256(source.content).hexdigest()}.")
    write(replace(reading, notes=notes, credit=CREDITS[reading.reader]), f"{reading.reader}/{path.stem}.json")


def convert_qwen_quants(folder: Path) -> None:
    """Gather three tools' files on 16 quantizations into one file for each tool."""
    for reader, pattern in (("llama-bench", "bench-*"), ("llama-perplexity", "ppl*"), ("nvidia-smi", "vram-*")):
        paths = sorted(folder.glob(f"qwen2.5-3b-instruct-{pattern}"))
        trials = [trial for path in paths for trial in _qwen_trials(path)]
        write(Reading(reader, 1, trials, QWEN_NOTES, credit=CREDITS["qwen-quants"]), f"qwen-quants/{reader}.json")


def _qwen_trials(path: Path) -> Iterator[Trial]:
    """A file's trials, with the conditions and the basis that its name stands for."""
    tool, quant = path.stem.split("-")[-2:]
    mapping = ["delta_mib=vram_increment:MiB", "baseline_mib=ignore", "peak_mib=ignore"] if tool == "vram" else None
    for trial in Catalog().inspect(path, reading_options(None, None, mapping)).reading.trials:
        lengths = {key: trial.conditions[key] for key in ("prompt_len", "output_len") if key in trial.conditions}
        measurements = [
            replace(
                entry,
                pointer=f"{path.name}: {entry.pointer}",
                basis=entry.basis and f"{QWEN_TEXTS[tool]}, {entry.basis}",
            )
            for entry in trial.measurements
            if entry.metric != "model_bytes" or path.suffix == ".json"  # Markdown rounds it
        ]
        series = [
            replace(entry, pointers={name: f"{path.name}: {pointer}" for name, pointer in entry.pointers.items()})
            for entry in trial.series
        ]
        caveats = [POLLED_VRAM] if tool == "vram" else trial.caveats
        yield Trial(QWEN | {"quant": quant} | lengths, trial.status, measurements, series, caveats)


def write(reading: Reading, name: str) -> None:
    """Write an example's file, with a line for each trial."""
    trials = [  # computed measurements come back on reading
        replace(trial, measurements=[entry for entry in trial.measurements if entry.origin != "computed"])
        for trial in reading.trials
    ]
    document = as_document(replace(reading, trials=trials))
    del document["unused"]
    rows = ",\n".join(json.dumps(trial) for trial in document.pop("trials"))
    target = examples.FOLDER / name
    target.parent.mkdir(exist_ok=True)
    target.write_text(f'{json.dumps(document, indent=1)[:-2]},\n "trials": [\n{rows}\n]}}\n', encoding="utf-8")


if __name__ == "__main__":
    for original in sorted(Path(sys.argv[1]).iterdir()):
        try:
            convert(original)
        except RefusedError as error:
            print(error, file=sys.stderr)
    convert_qwen_quants(Path(sys.argv[2]))
