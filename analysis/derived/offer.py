"""Adding the derived metrics to a study's tables, and saying what one needs if it is missing."""

from collections.abc import Iterable
from functools import lru_cache

from ...schemas.errors import ViewError
from ...schemas.metrics import metric
from ...schemas.tables import Tables
from . import costs, perplexity, rates
from .costs import PriceList
from .tables import derivation_notes, with_derivations

_INPUTS = {
    "token_cost": "an output throughput and an hourly price (--price)",
    "total_token_cost": "an hourly price (--price) and a total throughput, or an output throughput and both lengths",
    "user_throughput": "TPOT",
    "output_throughput_per_gpu": "an output throughput and a GPU count (the condition gpus or tp)",
    "total_throughput_per_gpu": "a total throughput and a GPU count (the condition gpus or tp)",
    "prefill_time": "the prefill throughput of one request at a time, and the condition prompt_len",
    "perplexity_change": "the perplexity or NLL of one model at several precisions (the condition quant or dtype)",
    "goodput": "stored requests, a request throughput and a latency limit (--require)",
}


@lru_cache(maxsize=6)  # a page loads the same tables at every click, and selections are cached by their identity
def with_derived(tables: Tables, prices: PriceList) -> Tables:
    """Offer every metric that follows from the stored ones and the prices."""
    priced = list(costs.derivations(tables, prices))
    measured = tables
    if costs.has_price(tables, prices):  # whoever gives a price asks for a cost, so this one joins the defaults
        measured = with_derivations(tables, (entry for entry in priced if entry.name == "token_cost"), None)
    return with_derivations(tables, [*rates.derivations(tables), *perplexity.derivations(tables), *priced], measured)


def check_derivable(tables: Tables, names: Iterable[str]) -> None:
    """Refuse a derived metric that could not be computed, saying what it needs."""
    for name in (text.partition(":")[0] for text in names):
        if name not in _INPUTS or name in tables.sampled:
            continue
        if name not in tables.metrics:
            raise ViewError(f"No trial has {name}. It is computed from {_INPUTS[name]}.")
        if tables.measurements(name).is_empty():
            reasons = derivation_notes(tables, name, tables.trials["trial"])
            if name in costs.COSTS and not reasons:
                raise ViewError(
                    f"{metric(name).label} needs a price. Give one under Prices in the sidebar, or with --price."
                )
            raise ViewError(" ".join([f"No trial has {name}.", *(reasons or [f"It needs {_INPUTS[name]}."])]))
