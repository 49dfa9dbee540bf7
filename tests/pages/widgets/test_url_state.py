from visiting import charts, settled, visit, words


def test_choices_go_to_the_url_and_come_back_from_it(example):
    app = visit("latency", study="example-phone-chat")
    app.multiselect(key="url:where.thermal").select("nominal")
    app.multiselect(key="url:by").unselect("model")
    settled(app)
    again = visit("latency", **app.query_params)
    assert "Only thermal=nominal" in words(again)
    assert "Pooled over model" in words(again)
    assert words(again) == words(app)


def test_another_study_starts_from_its_own_defaults(example):
    app = visit("latency", study="example-phone-chat", **{"where.thermal": "nominal"})
    app.selectbox(key="url:study").select("example-host-cache")
    assert list(settled(app).query_params) == ["study"]


def test_a_stale_link_is_never_shown_as_something_else(example):
    assert "There is no study named gone" in words(visit("memory", study="gone"))
    assert "The link asks for gone" in words(visit("memory", metric="gone"))
    assert not charts(visit("memory", study="example-planner-cache", **{"where.arm": "gone"}))
