from visiting import page_text, press, rerun, visit

from inferdeck.api.studies import Catalog


def test_upload_previews_before_it_stores(fixtures, study):
    study(({}, {"nll": 1}))
    app = visit("upload")
    files = [(name, (fixtures / name).read_bytes(), "text/plain") for name in ("own.txt", "README.md")]
    app.file_uploader[0].set_value(files)
    assert "README.md will be left out" in page_text(rerun(app))
    assert Catalog().studies()["sources"].to_list() == [1]
    next(field for field in app.text_input if field.label == "Conditions to add").set_value("device=RTX 4090")
    app.selectbox[0].set_value("s")
    rerun(app).file_uploader[0].set_value([*files, ("more", (fixtures / "host.txt").read_bytes(), "text/plain")])
    press(rerun(app), "Add 2 files to s")
    assert Catalog().load(["s"]).condition_values["device"] == ["RTX 4090"]


def test_a_proposed_pattern_is_accepted_and_the_receipt_starts_with_refusals():
    app = visit("upload")
    files = [(f"{name}.csv", f"model,ttft_ms\nm,{len(name)}\n".encode(), "text/csv") for name in ("h100", "mi300x")]
    app.file_uploader[0].set_value([*files, ("z.json", b'{"ttft_ms": 1', "text/plain")])
    rerun(app).text_input(key="upload:study").set_value("s")
    press(press(rerun(app), "Use this pattern"), "Add 2 files to s")
    assert "was refused" in app.warning[0].value
    assert [setting.label for setting in Catalog().settings("s")] == ["Name pattern {device}"]


def test_uploaded_files_can_be_declared_repeats():
    app = visit("upload")
    app.file_uploader[0].set_value([(f"{day}.csv", f"ttft_ms\n{len(day)}\n".encode(), "") for day in ("mon", "tues")])
    rerun(app).text_input(key="upload:study").set_value("s")
    rerun(app).checkbox[0].check()
    press(rerun(app), "Add 2 files to s")
    assert [(setting.label, setting.reach) for setting in Catalog().settings("s")] == [
        ("variant=mon and repeats", "2 files")
    ]
