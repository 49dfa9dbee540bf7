from ingest_samples import (
    values_of,
)

from inferdeck.ingest.detection import read


def test_each_row_is_a_trial(fixtures):
    ar, plain, refill, real = read((fixtures / "diffusion.txt").read_bytes()).trials
    assert [ar.conditions, plain.conditions, refill.conditions, real.conditions] == [
        {"arm": "ar"},
        {"arm": "diffusion", "K": "4", "checkpoint": "t1"},
        {"arm": "refill", "K": "4", "p": "0.2", "R": "2", "checkpoint": "t1"},
        {"arm": "real text"},
    ]
    assert values_of(refill) == {
        **{"model_calls": 6, "e2e": 64, "output_throughput": 64000},
        **{"nll": 4, "duplicate_rate": 0.04, "distinct_2": 0.45},
    }
    assert values_of(real).keys() == {"nll", "duplicate_rate", "distinct_2"}
    assert {measurement.pointer for measurement in refill.measurements} == {"line 6"}


def test_diffusion_row_cut_inside_its_last_number_is_skipped(fixtures):
    reading = read((fixtures / "diffusion.txt").read_bytes().removesuffix(b"500 |\n"))
    assert len(reading.trials) == 3
    assert "line 7" in reading.notes[-1]


def test_diffusion_row_of_an_unknown_kind_is_noted_and_a_further_column_is_harmless(fixtures):
    content = (fixtures / "diffusion.txt").read_bytes().replace(b"AR (", b"BEAM (").replace(b"0.4500", b"0.4500 d3=1")
    reading = read(content)
    assert [trial.conditions["arm"] for trial in reading.trials] == ["diffusion", "refill", "real text"]
    assert "line 3" in reading.notes[-1]
