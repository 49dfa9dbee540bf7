"""The prices from which the cost of tokens is derived."""

from collections.abc import Sequence

from ...api.studies import Catalog, PriceList
from ...schemas.tables import Tables
from . import url_state


def load_with_prices(catalog: Catalog, studies: Sequence[str]) -> Tables:
    """Ask for prices if these studies measured a throughput, and return their tables with the costs."""
    tables = catalog.load_cached(studies, None)
    if "output_throughput" not in tables.metrics:
        return tables
    return catalog.load_cached(studies, PriceList(url_state.number("Hourly price", "price", "Adds the cost of tokens")))
