"""What released versions stored still opens, and what their commands printed is still printed."""

import gzip
import json
from pathlib import Path

import pytest

import inferdeck
from inferdeck.analysis.points.view import build_view
from inferdeck.api.studies import Catalog
from inferdeck.ingest import examples
from inferdeck.store.database import Database

RELEASED = Path(__file__).parent / "released"
WORDING = ("notes", "finding", "remedy", "reason", "reasons")  # fields whose sentences may be rewritten


def unpack(path):
    return json.loads(gzip.decompress(path.read_bytes()))


@pytest.mark.parametrize("restored", [False, True])
@pytest.mark.parametrize("rows", sorted(RELEASED.glob("schema-*.json.gz")), ids=lambda path: path.name)
def test_a_released_store_opens_with_all_its_rows(cli, released, rows, restored, fixtures, tmp_path):
    released(rows.name.removeprefix("schema-").partition(".")[0])
    if restored:
        old = Database.in_folder().path.rename(tmp_path / "old.duckdb")
        before = old.read_bytes()
        assert (cli("restore", old)[0], old.read_bytes()) == (0, before)
    for view, expected in unpack(rows).items():
        assert inferdeck.query(f"FROM {view} ORDER BY ALL").select(list(expected[0])).to_dicts() == expected
    assert Catalog().original(Catalog().sources(["second"])["sha256"].item()) == (fixtures / "own.txt").read_bytes()
    assert cli("reread")[0] == 0
    assert {point.shared["device"] for point in build_view(Catalog().load(["second"]), ["nll"]).points} == {"RTX 4090"}


def assert_contains(actual, recorded, place):
    """Later versions may add fields and caveats, and reword sentences. Everything else must be as recorded."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            if key in WORDING:
                assert type(actual[key]) is type(value), f"{place}/{key}"
            elif key == "caveats":
                assert {caveat["kind"] for caveat in value} <= {caveat["kind"] for caveat in actual[key]}, place
            else:
                assert_contains(actual[key], value, f"{place}/{key}")
    elif isinstance(recorded, list):
        assert len(actual) == len(recorded), place
        for index, pair in enumerate(zip(actual, recorded, strict=True)):
            assert_contains(*pair, f"{place}/{index}")
    else:
        assert actual == (pytest.approx(recorded, rel=1e-9) if isinstance(recorded, float) else recorded), place


def test_commands_print_the_json_that_the_release_printed(cli, released):
    released(2)
    for folder in filter(Path.is_dir, examples.FOLDER.glob("[!_]*")):
        cli("ingest", folder, "--study", f"example-{folder.name}")
    for command, recorded in unpack(RELEASED / "answers-3d585b9.json.gz").items():
        status, out, _ = cli(*command.split(), "--json")
        assert_contains({"status": status, "json": json.loads(out)}, recorded, command)
