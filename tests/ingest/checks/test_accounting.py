"""Every number of a file is stored with its own row's conditions, or is listed as unused."""

import json
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ingest_samples import text_of
from short_forms import markdown

from inferdeck.ingest.checks import accounting
from inferdeck.ingest.detection import read
from inferdeck.ingest.preview import outline
from inferdeck.schemas.result_file import as_document

COLUMNS = {"TTFT (ms)": "ttft", "tpot_ms": "tpot", "decode_tok_s": "decode_throughput", "score": "score"}
READABLE = ["{}", "{} (-5%)", "~{}", "{}†"]
UNREADABLE = ["<{}", "{} or so"]


def rows_of(header, rows):
    return [",".join(row) for row in (header, *rows)]


def merged(header, rows):
    blanked = [["" if index and row[0] == rows[index - 1][0] else row[0], *row[1:]] for index, row in enumerate(rows)]
    return "\n".join(rows_of(header, blanked)) + "\n"


def sections(header, rows, heading, write):
    models = dict.fromkeys(row[0] for row in rows)
    tables = (write(*rows_of(header[1:], [row[1:] for row in rows if row[0] == model])) for model in models)
    return "\n".join(heading.format(model) + table for model, table in zip(models, tables, strict=True))


def long_format(header, rows):
    cells = [[*row[:2], name, cell] for row in rows for name, cell in zip(header[2:], row[2:], strict=True)]
    return "\n".join(rows_of([*header[:2], "metric", "value"], cells)) + "\n"


def transposed(header, rows):
    lines = [[name, *(row[index] for row in rows)] for index, name in enumerate(header)][2:]
    return markdown(*rows_of(["Metric", *(f"{row[0]} {row[1]}" for row in rows)], lines))


LAYOUTS = [
    lambda header, rows: "\n".join(rows_of(header, rows)) + "\n",
    lambda header, rows: "\n".join("\t".join(row) for row in (header, *rows)) + "\n",
    lambda header, rows: "\n".join("".join(cell.ljust(18) for cell in row) for row in (header, *rows)) + "\n",
    lambda header, rows: markdown(*rows_of(header, rows)),
    lambda header, rows: json.dumps([dict(zip(header, row, strict=True)) for row in rows]),
    lambda header, rows: sections(header, rows, "### {}\n\n", markdown),
    lambda header, rows: sections(header, rows, "{}\n", lambda *lines: "\n".join(lines) + "\n"),
    merged,
    long_format,
    transposed,
]


@settings(max_examples=120, derandomize=True)
@given(data=st.data(), layout=st.sampled_from(LAYOUTS), quants=st.integers(1, 3))
def test_each_value_is_stored_with_its_rows_conditions_or_reported(data, layout, quants):
    columns = ["TTFT (ms)", *data.draw(st.lists(st.sampled_from(list(COLUMNS)[1:]), unique=True))]
    rows, expected = [], {}
    for labels in ((model, quant) for model in ("llama", "qwen") for quant in ("fp16", "int8", "Q4_K_S")[:quants]):
        rows.append(list(labels))
        for column in columns:
            value = 101.5 + len(expected)
            form = data.draw(
                st.sampled_from(READABLE + UNREADABLE if len(rows) > 1 and column != "TTFT (ms)" else READABLE)
            )
            rows[-1].append(form.format(value))
            expected[value] = (COLUMNS[column], labels)
    reading = read(layout(["model", "quant", *columns], rows).encode())
    with mock.patch.object(accounting, "MAX_VALUES", 100):
        reported = " ".join(value for entry in reading.find_unused() for value in entry.values)
    for trial in reading.trials:
        for entry in trial.measurements:
            name, labels = expected.pop(entry.value)
            assert (entry.metric, set(labels)) == (name, {*labels} & {*" ".join(trial.conditions.values()).split()})
            assert str(entry.value) not in reported
    for value, (name, _) in expected.items():
        assert name != "ttft"
        assert str(value) in reported


def unused(text):
    return {entry.name: entry.values for entry in read(text.encode()).find_unused()}


def test_a_field_that_a_tools_reader_does_not_know_is_listed():
    record = json.loads(text_of("vllm.json"))
    before = unused(json.dumps(record))
    after = unused(json.dumps(record | {"extra": {"queue_ms": 12.5, "waits": [1, 2], "api_key": 1234}}))
    assert {name: after[name] for name in after.keys() - before} == {"extra.queue_ms": ["12.5"], "extra.waits": ["1"]}
    assert not {"mean_ttft_ms", "completed", "duration"} & before.keys()


def test_a_line_that_a_tools_reader_does_not_know_is_listed():
    assert unused(text_of("vllm.log") + "\nQueue time: 12.5 ms\n")["Queue time: 12.5 ms"] == ["12.5"]


@pytest.mark.parametrize(
    "text", ["id,bs,ttft_ms\n1,8,5\n2,8,6\n", '[{"id": 1, "ttft_ms": 5}, {"id": 2, "ttft_ms": 6}]']
)
def test_samples_and_conditions_count_as_used(text):
    assert unused(text) == {"id": ["1", "2"]}


def test_the_preview_and_the_json_list_a_row_that_was_left_out():
    reading = read(b"quant,ttft_ms\na,5\nb,6\nTotal,11\n")
    assert outline(reading).unused == [{"Not used": "ttft_ms", "Count": "1", "Values": "11", "From": "line 4, ttft_ms"}]
    assert as_document(reading)["unused"] == [
        {"name": "ttft_ms", "count": 1, "values": ["11"], "pointer": "line 4, ttft_ms"}
    ]
