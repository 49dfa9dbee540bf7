"""Rebuild the examples from the published originals: python examples/convert.py FOLDER

Only values and conditions are carried over. Prose quoted from an original is left out, as it may not be licensed.
"""

import hashlib
import json
import sys
from dataclasses import replace
from pathlib import Path

from inferdeck.api.studies import Catalog
from inferdeck.ingest import examples
from inferdeck.schemas.errors import RefusedError
from inferdeck.schemas.notes import QuotedNote
from inferdeck.schemas.records import Options
from inferdeck.schemas.result_file import as_document

CREDITS = {
    "diffusion-bench": "Figures from a masked-diffusion benchmark log whose author and licence are unknown.",
    "host-cache": "Figures from fakoli/anvil-serving (MIT licence).",
    "phone-chat": "Figures from ExperimentalMachines/OpenWeights-iOS (licence unknown).",
    "planner-cache": "Figures from dermitio/Planner-Cache (no licence granted).",
}
REMARKS = {"phone-chat": ["The model named gguf is Qwen3-0.6B."]}


def convert(path: Path) -> None:
    source = Catalog().inspect(path, Options())
    reading = source.reading
    notes = [note for note in reading.notes if not isinstance(note, QuotedNote)] + REMARKS.get(reading.reader, [])
    notes.append(f"The original is {path.name}, with SHA-256 {hashlib.sha256(source.content).hexdigest()}.")
    trials = [  # computed measurements come back on reading
        replace(trial, measurements=[entry for entry in trial.measurements if entry.origin != "computed"])
        for trial in reading.trials
    ]
    document = as_document(replace(reading, trials=trials, notes=notes, credit=CREDITS[reading.reader]))
    rows = ",\n".join(json.dumps(trial) for trial in document.pop("trials"))
    target = examples.FOLDER / reading.reader / f"{path.stem}.json"
    target.parent.mkdir(exist_ok=True)
    target.write_text(f'{json.dumps(document, indent=1)[:-2]},\n "trials": [\n{rows}\n]}}\n', encoding="utf-8")


if __name__ == "__main__":
    for original in sorted(Path(sys.argv[1]).iterdir()):
        try:
            convert(original)
        except RefusedError as error:
            print(error, file=sys.stderr)
