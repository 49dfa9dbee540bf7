from inferdeck.api import reports
from inferdeck.api.questions.frontier import frontier
from inferdeck.api.questions.memory import default_memory
from inferdeck.api.studies import Catalog


def test_a_report_has_the_trade_off_that_it_is_given_and_the_pages_own_answers(example):
    tables = example("quantization")
    shown = frontier(tables, "ttft:p90", "model_bytes", {})
    first, memory, *_ = reports.study_report(Catalog(), tables, {}, frontier=shown).sections
    assert (first.heading, first.summary) == ("Model size against TTFT p90", shown.summary)
    assert (memory.summary, memory.caveats) == (default_memory(tables, {}).summary, default_memory(tables, {}).caveats)
