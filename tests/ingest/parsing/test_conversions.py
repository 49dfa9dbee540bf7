"""Excel, YAML, TOML and Prometheus text, and their limits."""

import pytest
from ingest_samples import zipped
from short_forms import summaries

from inferdeck.ingest.detection import read
from inferdeck.schemas.errors import RefusedError

RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def workbook(strings="", **sheets):
    names = "".join(f'<sheet name="{name}" sheetId="{n}" r:id="{name}"/>' for n, name in enumerate(sheets, 1))
    links = "".join(
        f'<Relationship Id="{name}" Type="{RELATIONS}/worksheet" Target="worksheets/{name}.xml"/>' for name in sheets
    )
    root = f'<Relationship Id="w" Type="{RELATIONS}/officeDocument" Target="xl/workbook.xml"/>'
    return zipped(
        ("_rels/.rels", f"<Relationships>{root}</Relationships>"),
        ("xl/workbook.xml", f'<workbook xmlns:r="{RELATIONS}"><sheets>{names}</sheets></workbook>'),
        ("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>"),
        ("xl/sharedStrings.xml", f"<sst>{strings}</sst>"),
        *(
            (f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{rows}</sheetData></worksheet>")
            for name, rows in sheets.items()
        ),
    )


def sheet(*rows):
    def cell(value):
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>' if isinstance(value, str) else f"<c><v>{value}</v></c>"

    return "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)


def test_each_sheet_is_a_section():
    content = workbook(T4=sheet(("bs", "ttft_s"), (1, 0.25)), L4=sheet(("bs", "ttft_s"), (1, 0.125)))
    assert summaries(content) == ["section=T4 batch_size=1: ttft=250", "section=L4 batch_size=1: ttft=125"]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "a.yaml",
            "- {quant: a, ttft_ms: 4}\n- {error: OOM, quant: b}\n- {quant: c, ttft_ms: 1e1}\n",
            ["quant=a: ttft=4", "oom quant=b:", "quant=c: ttft=10"],
        ),
        (
            "a.YML",
            "a: &a {commit: 0012345, ttft_ms: 4}\nb: {<<: *a, ttft_ms: 3}\n",
            ["arm=a commit=0012345: ttft=4", "arm=b commit=0012345: ttft=3"],
        ),
        ("a.toml", "[a]\nttft_ms = 4\n[b]\nttft_ms = 3.5\n", ["arm=a: ttft=4", "arm=b: ttft=3.5"]),
        (
            "metrics.txt",
            '# TYPE app_ttft_seconds summary\napp_ttft_seconds{model="m",quantile="0.99"} 0.5\n'
            'app_ttft_seconds_sum{model="m"} 3\napp_ttft_seconds_count{model="m"} 10\npython_gc_total 7\n',
            ["model=m: ttft:p99=500 ttft:mean=300"],
        ),
    ],
    ids=["yaml list", "yaml keys", "toml", "prometheus"],
)
def test_text_formats(name, text, expected):
    assert summaries(text, name) == expected


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.yaml", LAUGHS, "aliases are expanded"),
        ("a.yaml", "[" * 200 + "]" * 200, "nested too deeply"),
        ("a.yaml", 'a: "x', "YAML is broken or cut off"),
        ("a.toml", "a" + ".a" * 200 + " = 1", "nested too deeply"),
        ("a.toml", "ttft_ms =", "TOML is broken or cut off"),
        ("a.prom", 'ttft_seconds{a="b 1\n', "Prometheus text is broken or cut off"),
        ("", workbook(a=sheet((1,)) + '<row><c r="XFD9000"><v>1</v></c></row>'), "cells"),
        ("", workbook(a=sheet((1,)) + "<row/>" * 9000 + f"<row>{'<c/>' * 2000}<c><v>1</v></c></row>"), "cells"),
        ("", workbook(f"<si><t>{'a' * 10**6}</t></si>", a='<row><c t="s"><v>0</v></c></row>' * 600), "500 MiB"),
        ("", workbook(a='<row r="'), "Excel file is damaged or cut off"),
    ],
    ids=range(10),
)
def test_refusals_name_the_cause(name, content, cause):
    with pytest.raises(RefusedError, match=cause):
        read(content if isinstance(content, bytes) else content.encode(), name=name)
