"""Correcting fields and conditions on the Upload and Data pages."""

from pathlib import Path

from visiting import visit

import inferdeck
from inferdeck.api.studies import Catalog

WALKTHROUGH = Path(__file__).parents[4] / "docs" / "walkthrough"


def widget(widgets, label):
    return next(element for element in widgets if element.label.replace("\\", "").startswith(label))


def test_a_field_mapping_makes_a_refused_file_readable_and_is_remembered(monkeypatch):
    monkeypatch.setattr("inferdeck.pages.widgets.links.to_best_page", lambda study: None)
    app = visit("upload")
    app.file_uploader[0].set_value([("m-int8.txt", b"x=2", "text/plain")]).run()
    assert widget(app.button, "Add 0 files").disabled
    widget(app.text_input, "Name pattern").set_value("{model}-{quant}").run()
    widget(app.selectbox, "Read x as").select("TTFT (ttft)").run()
    assert "needs a unit" in app.warning[0].value
    widget(app.selectbox, "Unit of x").select("s").run()
    widget(app.button, "Add 1 file").click().run()
    app.file_uploader[0].set_value([("next.txt", b"x=3", "text/plain")]).run()
    widget(app.button, "Add 1 file").click().run()
    assert not app.exception
    rows = inferdeck.query("SELECT conditions['quant'], metric, value FROM results ORDER BY value").rows()
    assert rows == [("int8", "ttft", 2000), (None, "ttft", 3000)]


def test_data_reads_a_study_again(cli, monkeypatch):
    monkeypatch.setattr("inferdeck.pages.widgets.links.to_best_page", lambda study: None)
    cli("ingest", WALKTHROUGH / "tiny-1b-vram-F16.txt", "--study", "s", "--map", "delta_mib=vram_increment:MiB")
    app = widget(visit("data").button, "Read again").click().run()
    assert app.success[0].value == "Read 1 file again."
    assert "vram_increment" in Catalog().load(["s"]).trials_by_metric
