"""What each trial ran on: how many GPUs, and the name to put a price on."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from ...schemas.conditions import UNNAMED_DEVICE, VARIANT
from ...schemas.tables import CONDITION, condition_column

# The conditions that may name the hardware, the most exact first.
NAMING_KEYS = (
    "device",
    "gpu",
    "hardware",
    "hw",
    "accelerator",
    "instance_type",
    "instance",
    "machine",
    "server",
    "host",
    VARIANT,
)
COUNT_KEYS = ("gpus", "num_gpus", "n_gpus", "ngpus", "gpu_count")
_TENSOR = ("tp", "tp_size", "tensor_parallel_size")
_PIPELINE = ("pp", "pp_size", "pipeline_parallel_size")
_DATA = ("dp", "dp_size", "data_parallel_size")
_DP_ATTENTION = ("dp_attention", "enable_dp_attention")  # its data-parallel ranks are the tensor-parallel ones
_DISAGGREGATED = {"disagg": ["true"], "disaggregation_mode": ["prefill", "decode"]}  # tp is then only one worker's

_COUNT = r"(?P<count>[1-9]\d?)"
_GPU = r"[a-z]\d+[a-z]?|[a-z][-_ ]\d{4}|[1-5]0[5-9]0"  # the end of a GPU's name: h100, l40s, rtx_6000, 4090
_COUNT_IN_NAME = (
    re.compile(rf"(?P<before>.*?(?:{_GPU}).*?)[-_ ][x×][-_ ]?{_COUNT}(?P<after>[-_ ].*|)", re.I),
    # With no separator, the count must follow the name at once: h100_512x32 ends in two lengths.
    re.compile(rf"(?P<before>.*?(?:{_GPU}))(?<=\d\d)[x×]{_COUNT}(?P<after>[-_ ].*|)", re.I),
    re.compile(rf"(?P<before>|.*?[-_ ]){_COUNT}[-_ ]?[x×][-_ ]?(?P<after>(?=[a-z]|\d{{4}}).*(?:{_GPU}).*)", re.I),
)


class Machine(NamedTuple):
    hardware: str  # its name without the count
    gpus: int | None  # if its name gives their number


def gpu_count(trials: pl.DataFrame) -> pl.Expr:
    """`gpus`, or else `tp` × `pp` × `dp`; null where the conditions do not give a whole number."""

    def text(keys: Iterable[str]) -> pl.Expr:
        return pl.coalesce(condition_column(trials, key) for key in keys)

    def whole(value: pl.Expr) -> pl.Expr:
        number = value.cast(pl.UInt16, strict=False).cast(pl.Int64)
        return pl.when(number > 0).then(number)

    replicas = pl.when(text(_DP_ATTENTION).str.to_lowercase() == "true").then(None).otherwise(text(_DATA))
    product = whole(text(_TENSOR)) * whole(text(_PIPELINE).fill_null("1")) * whole(replicas.fill_null("1"))
    is_split = pl.any_horizontal(text([key]).is_in(values).fill_null(False) for key, values in _DISAGGREGATED.items())
    return pl.coalesce(whole(text(COUNT_KEYS)), pl.when(~is_split).then(product))


def counted_trials(trials: pl.DataFrame) -> pl.DataFrame:
    """The `trial` and `gpus` of the trials whose conditions give a GPU count."""
    if not any(CONDITION + key in trials for key in (*COUNT_KEYS, *_TENSOR)):
        return pl.DataFrame(schema={"trial": pl.Int64, "gpus": pl.Int64})
    return trials.select("trial", gpus=gpu_count(trials)).drop_nulls()


def machines(trials: pl.DataFrame) -> pl.DataFrame:
    """Each trial's `machine` as its conditions name it, the `hardware` and `named_gpus` in that, and stated `gpus`."""
    names = [condition_column(trials, key) for key in NAMING_KEYS if CONDITION + key in trials]
    telling = (pl.when(~name.str.contains(UNNAMED_DEVICE)).then(name) for name in names)
    name = pl.coalesce(*telling, *names, pl.lit(None, pl.String))
    rows = trials.select("trial", machine=name, gpus=gpu_count(trials))
    parsed = [(machine, *parse_machine(machine)) for machine in rows["machine"].drop_nulls().unique()]
    schema = pl.Schema({"machine": pl.String, "hardware": pl.String, "named_gpus": pl.Int64})
    return rows.join(pl.DataFrame(parsed, schema, orient="row"), "machine", "left", maintain_order="left")


def parse_machine(name: str) -> Machine:
    """Read `old/rtx5090_x_2`, `8xH100` or `RTX 4090, RTX 4090` as a kind of hardware and a count."""
    devices = name.split(", ")
    if len(devices) > 1 and len(set(devices)) == 1:
        return Machine(devices[0], len(devices))
    for part in reversed(name.split("/")):
        for pattern in _COUNT_IN_NAME:
            if match := pattern.fullmatch(part):
                return Machine(match["before"] + match["after"], int(match["count"]))
    return Machine(name, None)
