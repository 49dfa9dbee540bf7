"""Writes the project's own file format. `ingest/formats/result_file.py` reads it back."""

from typing import Any

from .records import Reading

FORMAT = "inferdeck.result/1"


def as_document(reading: Reading) -> dict[str, Any]:
    trials = [
        {
            "conditions": trial.conditions,
            "status": trial.status,
            "measurements": [dict(vars(measurement)) for measurement in trial.measurements],
            "series": [dict(vars(series)) for series in trial.series],
            "caveats": [dict(vars(caveat)) for caveat in trial.caveats],
        }
        for trial in reading.trials
    ]
    return {
        "format": FORMAT,
        "reader": reading.reader,
        "credit": reading.credit,
        "notes": reading.notes,
        "trials": trials,
        "unused": [dict(vars(entry)) for entry in reading.find_unused()],
    }
