"""The cost of a million tokens, from the prices that the user gives."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import polars as pl

from ...schemas.conditions import format_value
from ...schemas.errors import UsageError
from ...schemas.tables import CONDITION, Tables, condition_column, distinct, is_in
from ...schemas.units import plural
from . import lengths
from .hardware import machines
from .tables import Derivation, derive, number_text, own_values

PRICE = "hourly_price"  # as a condition, the price of an hour of that trial's whole configuration
# Each cost with the rate of the whole configuration, and that of one GPU, which is all that some files state.
COSTS = {
    "token_cost": ("output_throughput", "output_throughput_per_gpu"),
    "total_token_cost": ("total_throughput", "total_throughput_per_gpu"),
}
_WHOLE_RATES, _GPU_RATES = zip(*COSTS.values(), strict=True)
GPU_PRICE = "gpu_price"  # a column of the costs' measurements; null where the whole configuration was priced
MAX_LISTED = 12


class PriceNote(str):
    """Names the prices that a cost was computed from. An export with no room for notes still has this one."""


class _Rate(NamedTuple):
    trials: pl.Series
    values: Callable[[], pl.DataFrame]  # a measurement for each trial and basis


@dataclass(frozen=True)
class PriceList:
    """A trial's own `hourly_price` comes first, then its hardware's price, then the price of the whole."""

    whole: float | None = None  # of an hour of any configuration
    per_gpu: tuple[tuple[str, float], ...] = ()  # of a GPU-hour, by hardware


@lru_cache(maxsize=6)
def hardware_names(tables: Tables) -> list[str]:
    """The hardware that can be given a price."""
    trials = tables.trials.filter(tables.has_metric(*_WHOLE_RATES, *_GPU_RATES))
    return distinct(machines(trials.filter(condition_column(trials, PRICE).is_null()))["hardware"])


def has_price(tables: Tables, prices: PriceList) -> bool:
    return bool(prices.whole or prices.per_gpu) or CONDITION + PRICE in tables.trials


def derivations(tables: Tables, prices: PriceList) -> Iterator[Derivation]:
    """A cost is offered wherever there is a rate, so that it can be chosen before there is a price."""
    priced = _hourly_prices(tables, prices) if has_price(tables, prices) else None
    for name, rates in COSTS.items():
        sources = {
            rate: _Rate(tables.trials_by_metric[rate], partial(own_values, tables, rate))
            for rate in rates
            if rate in tables.metrics
        }
        if "total_throughput" in rates and len(trials := lengths.trials_without_total(tables)):
            sources["output_throughput"] = _Rate(trials, partial(lengths.total_throughput, tables, trials))
        if sources:
            yield _cost(tables, name, sources, priced)


def _cost(tables: Tables, name: str, sources: Mapping[str, _Rate], priced: pl.DataFrame | None) -> Derivation:
    rates, ids = list(sources), [source.trials for source in sources.values()]
    trials = pl.concat(ids).unique() if len(ids) > 1 else ids[0]
    if priced is None:
        return Derivation(name, tuple(rates), trials, lambda: tables.measurements(rates[0]).clear(), lambda _: [])

    def from_rate(rate: str) -> pl.DataFrame:
        prices = priced.filter(per_gpu=rate in _GPU_RATES).select("trial", "hourly", "written", GPU_PRICE)
        rows = sources[rate].values().filter(pl.col("value") > 0).join(prices, on="trial", maintain_order="left")
        if rate in _GPU_RATES:  # with a basis, it is the rate of only some of the GPUs
            rows = rows.filter(pl.col("basis").is_null())
        cost = pl.col("hourly") / (pl.col("value") * 3600) * 1e6
        rows = derive(rows, cost, "{} an hour / ({input} × 3600) × 10^6", pl.col("written"))
        return rows.drop("hourly", "written").with_columns(stat=pl.lit("value"))

    def measurements() -> pl.DataFrame:
        return pl.concat(map(from_rate, rates), how="diagonal").sort("trial", maintain_order=True)

    def notes(shown: pl.Series) -> list[str]:
        return list(_price_notes(priced.filter(is_in(shown))))

    return Derivation(name, tuple(rates), trials, measurements, notes, caveats=[_count_caveats(priced, name)])


def _hourly_prices(tables: Tables, prices: PriceList) -> pl.DataFrame:
    """For each trial with a rate: its machine, the `hourly` price of what gave the rate, and how that is `written`."""
    trials = tables.trials.filter(tables.has_metric(*_WHOLE_RATES, *_GPU_RATES))
    details = trials.select(own=condition_column(trials, PRICE), per_gpu=~tables.has_metric(*_WHOLE_RATES))
    rows, own, per_gpu = machines(trials).hstack(details), pl.col("own"), pl.col("per_gpu")
    gpu_price = pl.col("machine").replace_strict(_match(rows, prices), default=None, return_dtype=pl.Float64)
    rows = rows.with_columns(
        pl.when(own.is_null()).then(gpu_price).alias(GPU_PRICE),
        pl.when(per_gpu).then(1).otherwise("gpus").alias("gpus"),
        pl.when(~per_gpu).then("named_gpus"),
    ).with_columns(count=pl.coalesce("gpus", "named_gpus", 1))
    whole = pl.when(own.is_null()).then(pl.lit(prices.whole, pl.Float64)).otherwise(own.cast(pl.Float64, strict=False))
    hourly = pl.coalesce(pl.col(GPU_PRICE) * pl.col("count"), pl.when(~per_gpu).then(whole))
    rows = rows.with_columns(hourly=pl.when(hourly.is_finite() & (hourly > 0)).then(hourly))
    by_gpu = pl.format("{} × {}", number_text(pl.col(GPU_PRICE)), "count")
    return rows.with_columns(written=pl.coalesce(by_gpu, number_text(pl.col("hourly"))))


def _match(rows: pl.DataFrame, prices: PriceList) -> dict[str, float]:
    """The price of a GPU-hour of each machine. Of two keys that name it, the closer or the longer one wins."""
    hardware_of = dict(rows.select("machine", "hardware").drop_nulls().unique().rows()) if prices.per_gpu else {}
    ranked = []
    for key, price in prices.per_gpu:
        if not (matches := _machines_named(key, hardware_of)):
            if names := sorted(set(hardware_of.values())):
                raise UsageError(f"No hardware is named {key}. There is: {_listed(names, 20)}.", "price")
            raise UsageError(
                f"No trial with a throughput names its hardware, so {key} cannot be priced. Give the price of an hour "
                "of the whole configuration, as a number alone, or name the hardware with --set device=….",
                "price",
            )
        ranked += [(closeness, len(key), machine, price) for machine, closeness in matches.items()]
    return {machine: price for _, _, machine, price in sorted(ranked, key=lambda match: match[:2])}


def _machines_named(key: str, hardware_of: dict[str, str]) -> dict[str, int]:
    """The machines that a key names, each with how closely. Some words of a name count only if nothing is closer."""
    wanted, matches = _words(key), {}
    for machine, hardware in hardware_of.items():
        names = [hardware, machine.rpartition("/")[2] if hardware != machine else None, machine]
        if closeness := [rank for rank, name in enumerate(names, 1) if name and _words(name) == wanted]:
            matches[machine] = max(closeness)
    return matches or {machine: 0 for machine, hardware in hardware_of.items() if wanted in _words(hardware)}


def _words(name: str) -> str:
    """In lower case, with one space around each word."""
    words = " ".join(re.findall(r"[^\W_]+", name.lower()))
    return f" {words or name} "


def _count_caveats(priced: pl.DataFrame, name: str) -> pl.DataFrame:
    """A caveat for each trial whose price rests on a GPU count that nothing states, or that its name contradicts."""
    gpus, named = pl.col("gpus"), pl.col("named_gpus")
    finding = (
        pl.when(gpus.is_null() & named.is_null())
        .then(pl.lit("Nothing says how many GPUs ran, so the cost is for one."))
        .when(gpus != named)
        .then(pl.format("The cost is for the {} GPUs that its conditions give, but its name says {}.", gpus, named))
    )
    rows = priced.filter(pl.col(GPU_PRICE).is_not_null(), finding.is_not_null())
    remedy = pl.lit("State the count with --set gpus=….")
    return rows.select("trial", kind=pl.lit("GPU count"), finding=finding, remedy=remedy, metrics=pl.lit([name]))


def _price_notes(rows: pl.DataFrame) -> Iterator[str]:
    priced, unpriced = rows.drop_nulls("hourly"), rows.filter(pl.col("hourly").is_null())
    by_gpu, whole = priced.drop_nulls(GPU_PRICE), priced.filter(pl.col(GPU_PRICE).is_null())
    sentences = []
    if pairs := by_gpu.select("hardware", GPU_PRICE).unique().sort(pl.all()).rows():
        listed = [f"{hardware} at {format_value(price)}" for hardware, price in pairs]
        sentences.append(f"Price of a GPU-hour, times the number of GPUs: {_listed(listed, 50)}.")
    for is_own, origin in ((True, f", from {PRICE}"), (False, ", for the rest" if pairs else "")):
        if hourly := distinct(whole.filter(pl.col("own").is_not_null() == is_own)["hourly"]):
            listed = list(map(format_value, hourly))
            sentences.append(f"Price of an hour of the whole configuration{origin}: {_listed(listed, 50)}.")
    if sentences:
        yield PriceNote(" ".join(sentences))
    from_name = by_gpu.filter(pl.col("gpus").is_null(), pl.col("named_gpus").is_not_null()).sort("count", "machine")
    if from_name.height:
        machine, count = from_name.select("machine", "count").row(-1)
        yield f"Where no condition gives the number of GPUs, it was read from the name: {count} for {machine}."
    if unpriced.height:
        name = pl.when(is_in(by_gpu["hardware"], "hardware")).then("machine").otherwise("hardware")
        reason = pl.coalesce(pl.lit(f"{PRICE}=") + pl.col("own"), name, pl.lit("unnamed hardware"))
        names = _listed(distinct(unpriced.select(reason).to_series()), MAX_LISTED)
        yield f"There is no cost for {plural(unpriced.height, 'trial')} without a price: {names}."
        if unpriced["per_gpu"].any():
            yield "A throughput for each GPU needs the price of one GPU, given with its hardware's name."


def _listed(names: list[str], limit: int) -> str:
    return "; ".join(names[:limit]) + (f"; and {len(names) - limit:,} more" if len(names) > limit else "")
