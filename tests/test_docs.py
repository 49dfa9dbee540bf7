"""The manual covers what exists, and its examples work."""

import ast
import re
from pathlib import Path

import typer

from inferdeck.cli.main import app
from inferdeck.ingest.detection import read
from inferdeck.ingest.formats import READERS, load
from inferdeck.ingest.parsing.document import Document
from inferdeck.schemas.conditions import REPLICATE, SYSTEM, WORKLOAD
from inferdeck.schemas.metrics import METRICS

DOCS = Path(__file__).parent.parent / "docs"


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def test_the_metric_tables_equal_the_registry():
    rows = [f"| `{one.name}` | {one.unit} | {one.better or ''} | {one.definition} |" for one in METRICS.values()]
    assert re.findall(r"^\| `.*", page("metrics.md"), re.MULTILINE) == rows


def test_every_command_and_option_is_documented():
    manual = "\n## ".join(page(path.name) for path in sorted(DOCS.glob("*.md")))
    for name, command in typer.main.get_command(app).commands.items():
        section = manual.split(f"\n## {name}\n")[1].split("\n## ")[0]
        flags = [flag for one in command.params if not getattr(one, "hidden", False) for flag in one.opts]
        assert [flag for flag in flags if flag[0] == "-" and flag not in section] == []


def test_links_between_pages_lead_somewhere():
    for file in (DOCS.parent / "README.md", *DOCS.glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", file.read_text(encoding="utf-8")):
            target = file.parent / path if path else file
            assert target.exists(), (file.name, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], (
                file.name,
                anchor,
            )


def test_every_format_has_a_section_and_its_example_is_read():
    assert re.findall(r"^## ([a-z-]+)$", page("formats.md"), re.MULTILINE) == [load(name).NAME for name in READERS]
    examples = re.findall(r"```json\n(.*?)```|\n\n    (\S[^\n]*)\n\n", page("formats.md"), re.DOTALL)
    readers = [read((block or line).encode()).reader for block, line in examples]
    assert readers == ["inferdeck", "diffusion-bench", "atlas-steps"]


def test_the_example_reader_reads():
    module = {"__package__": "inferdeck.ingest.formats"}
    exec(re.search(r"```python\n(.*?)```", page("formats.md"), re.DOTALL)[1], module)
    document = Document(b"checkpoint,first_us\ntiny,1500\n")
    assert module["recognises"](document)
    assert module["read"](document)[0].measurements[0].value == 1.5


def test_the_notebook_example_runs_and_its_answers_display(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, displayed = {}, []
    for cell in re.findall(r"```python\n(.*?)```", page("python.md"), re.DOTALL):
        *statements, last = ast.parse(cell).body
        is_shown = isinstance(last, ast.Expr)
        exec(compile(ast.Module(statements if is_shown else [*statements, last], []), "cell", "exec"), names)
        if is_shown and (value := eval(ast.unparse(last), names)) is not None:
            displayed.append(value._repr_html_())
    frontier, pick, query = displayed
    assert "3 of 3 points are on the frontier" in frontier
    assert "int8 has the lowest NLL" in pick
    assert "int4" in query
    assert (tmp_path / "change.png").read_bytes().startswith(b"\x89PNG")


def test_the_condition_roles_equal_the_registry():
    for role, keys in {"Workload": WORKLOAD, "System": SYSTEM, "Replicate": REPLICATE}.items():
        assert re.findall(r"`(\w+)`", re.search(rf"^\| {role} \|.*", page("metrics.md"), re.MULTILINE)[0]) == list(keys)
