"""An export that fails leaves the previous file."""

import errno
from pathlib import Path

from inferdeck.schemas import atomic_files


def test_a_full_disk_leaves_the_previous_export(cli, example, tmp_path, monkeypatch):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    (folder := tmp_path / "out").mkdir()
    (folder / "report.md").write_text("previous")
    monkeypatch.setattr(Path, "write_bytes", write_half)
    status, _, error = cli("report", "--study", "example-h100", "-o", folder / "report.md")
    assert (status, "No space left" in error) == (1, True)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"report.md": "previous"}


def test_a_link_and_its_files_permissions_survive(tmp_path):
    (file := tmp_path / "chart.svg").touch(0o600)
    (link := tmp_path / "latest.svg").symlink_to(file)
    atomic_files.write_bytes(link, b"new")
    assert (link.is_symlink(), file.read_bytes(), file.stat().st_mode & 0o777) == (True, b"new", 0o600)
