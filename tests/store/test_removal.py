import json
import random

import duckdb
import pytest

import inferdeck
from inferdeck.api.studies import Catalog
from inferdeck.schemas.errors import StoreError
from inferdeck.store.database import Database


@pytest.mark.parametrize("size", [200, 400_000])
def test_a_removed_file_leaves_no_bytes_in_the_data_folder(cli, stored, contents, home, tmp_path, size):
    kept, store = contents(), Database.in_folder().path
    trial = {"conditions": {"model": "unreleased-model"}, "measurements": [{"metric": "nll", "value": 1}]}
    document = {"format": "inferdeck.result/1", "trials": [trial], "noise": random.Random(0).randbytes(size).hex()}
    (tmp_path / "private.json").write_text(json.dumps(document))
    cli("ingest", tmp_path / "private.json", "--study", "fixtures")
    cli("reread", "--source", "private.json")  # which leaves a dead copy too
    packed = inferdeck.query("SELECT content_zlib FROM core.sources WHERE name = 'private.json'").item()
    traces = [packed[start : start + 32] for start in range(64, len(packed) - 32, size // 8)] + [b"unreleased-model"]
    with duckdb.connect(store) as db:  # as after a crash, some of it is only in the write-ahead log
        db.execute("PRAGMA disable_checkpoint_on_shutdown; CREATE TABLE own AS SELECT 7 AS n")
        db.execute("UPDATE core.sources SET credit = 'unreleased-model' WHERE name = 'private.json'")
    assert b"unreleased-model" in Database.in_folder().with_suffix(".wal").read_bytes()
    assert traces[0] in store.read_bytes()
    store.chmod(0o600)

    assert cli("remove", "--study", "fixtures", "--source", "private.json")[0] == 0
    on_disk = b"".join(path.read_bytes() for path in home.iterdir())
    assert [trace for trace in traces if trace in on_disk] == []
    assert (contents(), inferdeck.query("FROM own").item(), store.stat().st_mode & 0o777) == (kept, 7, 0o600)


def test_removing_a_study_that_was_renamed_meanwhile_says_so(stored):
    listed = Catalog().sources(["fixtures"])
    Catalog().rename_study("fixtures", "other")
    with pytest.raises(StoreError, match="Nothing was removed"):
        Catalog().remove(listed)
