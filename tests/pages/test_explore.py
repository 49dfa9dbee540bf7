from visiting import chart_count, page_text, visit


def sweep(study):
    loads = [(arm, load, prompt) for arm in "ab" for load in (1, 2, 4) for prompt in (8, 64)]
    study(
        *(
            ({"arm": arm, "concurrency": load, "prompt_len": prompt}, {"total_throughput": load + (arm == "b")})
            for arm, load, prompt in loads
        )
    )


def test_a_load_sweep_opens_as_a_chart_with_a_panel_for_each_workload(study):
    sweep(study)
    app = visit("explore", study="s")
    assert chart_count(app) == 2
    assert "b has the highest Total throughput in all 6 comparisons." in page_text(app)


def test_a_link_holds_the_table_and_the_traced_cell(study):
    sweep(study)
    cell = "a · prompt length 8 · concurrency 1"
    shown = page_text(visit("explore", study="s", view="table", pivot="arm", baseline="arm=a", cell=cell))
    assert "A ratio is the value over that of a" in shown
    assert "Total throughput: 1 tokens/s, from 1 trial." in shown


def test_a_cost_is_offered_before_there_is_a_price_and_asks_for_one(study):
    sweep(study)
    app = visit("explore", study="s", y="total_token_cost")
    assert "price" in app.info[0].value
    assert chart_count(app) == 0


def test_a_study_with_no_finished_run_opens_on_its_failures(study):
    study(*(({"arm": arm}, {}, {"status": "failed"}) for arm in "ab"))
    assert "No run finished: 2 configurations failed." in page_text(visit("explore", study="s"))
