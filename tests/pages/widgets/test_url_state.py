from visiting import chart_count, page_text, rerun, visit


def test_choices_go_to_the_url_and_come_back_from_it(example):
    app = visit("latency", study="example-phone-chat")
    app.multiselect(key="url:where.thermal").select("nominal")
    app.multiselect(key="url:by").unselect("model")
    rerun(app)
    reloaded = visit("latency", **app.query_params)
    assert "Only Thermal state: nominal" in page_text(reloaded)
    assert "Pooled over model" in page_text(reloaded)
    assert page_text(reloaded) == page_text(app)


def test_another_study_starts_from_its_own_defaults(example):
    app = visit("latency", study="example-phone-chat", **{"where.thermal": "nominal"})
    app.selectbox(key="url:study").select("example-host-cache")
    assert list(rerun(app).query_params) == ["study"]


def test_a_stale_link_is_reported_and_not_silently_replaced(example):
    assert "There is no study named gone" in page_text(visit("memory", study="gone"))
    assert "The link asks for gone" in page_text(visit("memory", metric="gone"))
    assert not chart_count(visit("memory", study="example-planner-cache", **{"where.arm": "gone"}))


def test_a_link_with_one_stale_filter_value_still_shows_the_others(example):
    app = visit("memory", study="example-planner-cache", **{"where.arm": ["kv_only", "gone"]})
    assert chart_count(app)
    assert "No trial has Arm: gone." in page_text(app)
    assert "Only Arm: kv_only." in page_text(app)


def test_two_conditions_with_one_label_can_both_be_chosen(study):
    study(*(({"model": name, "Model": name}, {"ttft": 1}) for name in "ab"))
    assert {"model", "Model"} <= set(visit("compare").selectbox(key="url:by").options)
