"""Compressed files and archives."""

import gzip
import io
import tarfile
import zipfile
from pathlib import Path

import pytest
from ingest_samples import (
    JOIN_OPTIONS,
    SAMPLES,
    TOOL_FILES,
    WALKTHROUGH,
    points_by_quant,
    zipped,
)

from inferdeck.api.studies import Catalog
from inferdeck.ingest import limits
from inferdeck.ingest.parsing import archives
from inferdeck.schemas.errors import RefusedError
from inferdeck.schemas.records import Options


@pytest.mark.parametrize("name", ["runs.zip", "runs.tar.gz"])
def test_an_archive_is_like_a_folder(cli, tmp_path, name):
    files = sorted(WALKTHROUGH.iterdir())
    with (
        zipfile.ZipFile(tmp_path / "runs.zip", "w") as packed,
        tarfile.open(tmp_path / "runs.tar.gz", "w:gz") as tarred,
    ):
        for file in files:
            packed.write(file, file.name)
            tarred.add(file, file.name)
    assert cli("ingest", tmp_path / name, "--study", "s", *JOIN_OPTIONS)[0] == 0
    assert Catalog().sources(["s"])["name"].to_list() == [f"{name}/{file.name}" for file in files]
    assert len(points_by_quant(cli, "s", "vram_increment", "nll")) == 4
    assert len(Catalog().inspect(tmp_path / name, Options()).reading.trials) == Catalog().load(["s"]).trials.height


def test_unpacking_is_bounded(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", bytes(600))
        archive.writestr("b", bytes(600))
    for content in (gzip.compress(bytes(2000)), packed.getvalue()):
        with pytest.raises(RefusedError, match="larger than the limit"):
            archives.unpack(content, print)


def test_members_of_an_archive_never_reach_the_disk(cli, tmp_path, monkeypatch):
    (work := tmp_path / "a" / "b").mkdir(parents=True)
    monkeypatch.chdir(work)
    names, content = ["../up.json", str(tmp_path / "absolute.json"), "plain.json"], SAMPLES["vllm.json"]
    Path("x.zip").write_bytes(zipped(*((name, content) for name in names)))
    with tarfile.open("x.tar", "w") as archive:
        link = tarfile.TarInfo("link.json")
        link.type, link.linkname = tarfile.SYMTYPE, str(TOOL_FILES / "vllm.json")
        archive.addfile(link)
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    cli("ingest", ".")
    assert {path.name for path in tmp_path.rglob("*") if path.is_file() and path.parent.name != "home"} == {
        "x.zip",
        "x.tar",
    }
    stored = {Path(name).name for name in Catalog().sources(["b"])["name"]}
    assert stored == {"absolute.json", "plain.json"}
