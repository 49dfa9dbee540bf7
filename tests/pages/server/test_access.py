from visiting import visit

from inferdeck.pages.server import access


def test_read_only_offers_no_edits_uploads_or_original_files(example, monkeypatch):
    monkeypatch.setattr(access, "read_only_flag", True)
    data = visit("data")
    assert [button.label for button in data.button] == ["Run"]  # a query
    assert not data.get("download_button")
    assert not visit("upload").file_uploader


def test_only_loopback_is_writable_by_default():
    hosts = ["127.0.0.1", "::1", "localhost", "0.0.0.0", "example.org", ""]
    assert list(map(access.is_loopback, hosts)) == [True] * 3 + [False] * 3
