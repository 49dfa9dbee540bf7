"""The sample files of the ingest tests, and short ways to read them."""

import io
import json
import zipfile
from pathlib import Path

import polars as pl

import inferdeck
from inferdeck.ingest.detection import read
from inferdeck.ingest.generic.mapping import parse_mapping
from inferdeck.schemas.errors import RefusedError
from inferdeck.schemas.records import Options
from inferdeck.schemas.result_file import as_document


def values_of(trial, stat="value"):
    """Return a trial's values of one statistic, by metric."""
    return {measurement.metric: measurement.value for measurement in trial.measurements if measurement.stat == stat}


def read_own_format(*trials, **top):
    return read(json.dumps({"format": "inferdeck.result/1", "trials": trials, **top}).encode())


WALKTHROUGH = Path(__file__).parents[2] / "docs" / "walkthrough"
JOIN_OPTIONS = ("--name-pattern", "{model}-{_}-{quant}", "--map", "delta_mib=vram_increment:MiB")


def points_by_quant(cli, study, x, y, *more):
    status, out, _ = cli("frontier", "--study", study, "-x", x, "-y", y, *more, "--json")
    assert status == 0
    points = json.loads(out)["points"]
    assert len({point["conditions"]["quant"] for point in points}) == len(points)
    return {point["conditions"]["quant"]: point for point in points}


def query_column(sql):
    return inferdeck.query(sql).to_series().to_list()


def read_trials(text, *mapping):
    reading = read(text if isinstance(text, bytes) else text.encode(), Options(mapping=parse_mapping(mapping)))
    return [
        (
            trial.conditions,
            {
                f"{measurement.metric}:{measurement.stat}".removesuffix(":value"): round(measurement.value, 6)
                for measurement in trial.measurements
            },
        )
        for trial in reading.trials
    ]


def parquet(**columns):
    file = io.BytesIO()
    pl.DataFrame(columns).write_parquet(file)
    return file.getvalue()


TOOL_FILES = Path(__file__).parent / "tools"


def text_of(name):
    return (TOOL_FILES / name).read_text(encoding="utf-8")


def values_by_name(trial):
    return {
        f"{measurement.metric}:{measurement.stat}".removesuffix(":value"): measurement.value
        for measurement in trial.measurements
    }


SAMPLE_FOLDERS = TOOL_FILES, Path(__file__).parents[1] / "fixtures"
SAMPLES = {
    path.name: path.read_bytes()
    for folder in SAMPLE_FOLDERS
    for path in sorted(folder.iterdir())
    if path.stem != "README"
} | {"rows.parquet": parquet(ttft_ms=[1.5, 2.5])}


def zipped(*members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members:
            archive.writestr(zipfile.ZipInfo(name), content)
    return file.getvalue()


def read_or_refused(content):
    try:
        reading = read(content)
    except RefusedError as error:
        assert str(error)
    else:
        assert json.loads(json.dumps(as_document(reading), allow_nan=False, ensure_ascii=False).encode())["trials"]
