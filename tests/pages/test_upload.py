from visiting import page_text, press, rerun, visit

from inferdeck.api.studies import Catalog


def test_upload_previews_before_it_stores(fixtures, study):
    study(({}, {"nll": 1}))
    app = visit("upload")
    files = [(name, (fixtures / name).read_bytes(), "text/plain") for name in ("own.txt", "README.md")]
    app.file_uploader[0].set_value(files)
    assert "README.md will be left out" in page_text(rerun(app))
    assert Catalog().studies()["sources"].to_list() == [1]
    app.text_input[0].set_value("device=RTX 4090")
    app.selectbox[0].set_value("s")
    rerun(app).file_uploader[0].set_value([*files, ("more", (fixtures / "host.txt").read_bytes(), "text/plain")])
    press(rerun(app), "Add 2 files to s")
    assert Catalog().load(["s"]).condition_values["device"] == ["RTX 4090"]
