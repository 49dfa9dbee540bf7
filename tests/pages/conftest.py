import pytest

from inferdeck.pages.server import access


@pytest.fixture(autouse=True)
def writable(monkeypatch):
    monkeypatch.setattr(access, "read_only_flag", False)
