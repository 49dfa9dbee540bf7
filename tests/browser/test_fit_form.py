from playwright.sync_api import expect


def test_a_model_is_estimated_from_the_form_and_back_returns_to_the_last_answer(page, shared_server, tiny):
    page.goto(f"{shared_server}/memory?study=example-planner-cache")
    page.get_by_label("Extend to").fill("4096")
    expect(page.get_by_text("Estimated at prompt length 4,096, and not measured")).to_be_visible()
    expect(page.locator(".mark-line.role-mark path[stroke-dasharray='6,4']")).to_have_count(3)

    page.get_by_text("Estimate for a model").click()
    model, estimate = page.get_by_label("Model", exact=True), page.get_by_role("button", name="Estimate", exact=True)
    model.fill(tiny())
    page.get_by_label("Prompt length").fill("100")
    page.get_by_label("Capacity (GiB)").fill("8")
    estimate.click()
    expect(page.get_by_text("Yes, it should fit in 8 GiB")).to_be_visible()
    expect(page.get_by_text("Capacity: 8 GiB")).to_be_visible()
    page.idle()

    model.fill("")
    estimate.click()
    expect(page.get_by_text("Name a model")).to_be_visible()
    page.go_back()
    expect(page.get_by_text("Yes, it should fit in 8 GiB")).to_be_visible()
    expect(model).to_have_count(1)  # the old form stays until the page has been drawn
    expect(model).to_have_value(tiny())
