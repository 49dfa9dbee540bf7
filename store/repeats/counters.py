"""Counters in the names of repeats: `long0`, `long1` and `long2` count, while `c1`, `c2` and `c4` sweep a setting."""

import re
from collections.abc import Callable

import polars as pl

from ...schemas.conditions import splits_points
from ...schemas.metrics import METRICS
from ...schemas.tables import CONDITION, condition_keys
from ..database import Connection, fetch_frame

MIN_CLIMB = 1.4  # the last number's throughput over the first's, from which a series is a sweep
MAX_SWEEP = 16  # steps of one

_NUMBERED = r"(?i)^(?<letters>[^\W\d]*|iter\D*)(?<digits>[0-9]{1,6})$"
# After one of these words, a number says which or how many, even if it counts up from 1.
_NOT_A_REPEAT = re.compile(
    "|".join(
        (
            r"[vxo]|ver|version|gen|model|llama|qwen|gemma|phi|epoch|ckpt|checkpoint",  # what ran
            r"[gcnt]pu|cuda|node|host|machine|server|device|card|rig|pc|dgx|m|gaudi|graviton|inf|trn",  # on what
            r"(gpu|core|thread|node|worker|user|client|replica|instance|stream|layer|slot|beam|step|token|seq)s",
            r"[dept]p|np|ngl|parallel|conc|concurrency|batch|bs|qps|rate|k|temp|temperature",
            r"fa|flash|attn|attention|mtp|spec|draft|eagle|lora|eager|caching|prefill|zero",  # a feature's setting
            r"config|cfg|setup|variant|arm|option|opt|level|mode|stage|tier|case|scenario|exp|experiment",
        )
    ),
    re.IGNORECASE,
)

# The numbers that follow one word are a series. Its form is `attached` to the word, `separate` from it, `dated`
# after a timestamp, or `marked` as r3 is.
_SERIES = ["word", "form"]


def without_counters(tokens: pl.DataFrame, files: int, throughputs: Callable[[], pl.DataFrame]) -> pl.DataFrame:
    """The tokens of so many files, each with its `path`, without the numbers that only count the files."""
    tokens = tokens.with_row_index("position")
    numbers = _numbered(tokens, files)
    series = numbers.group_by(_SERIES).agg(pl.col("number").unique())
    values = {(word, form): set(seen) for word, form, seen in series.iter_rows()}
    # Beside a100_1, a100_2 and a100_4, the files h100_1 and h100_2 are a sweep too.
    sweeps = {form for (_, form), seen in values.items() if {1, 2, 4} <= seen and 3 not in seen}
    counts = [form not in sweeps and _counts(word, form, seen) for (word, form), seen in values.items()]
    series = series.filter(pl.Series(counts, dtype=pl.Boolean))
    short = series.filter(pl.col("form") != "marked", pl.col("number").list.len().is_between(2, MAX_SWEEP))
    if short.height:
        climbing = _climbing(numbers.join(short, on=_SERIES, how="semi"), tokens, throughputs())
        series = series.join(climbing, on=_SERIES, how="anti")
    counters = numbers.join(series, on=_SERIES, how="semi").select("position", "form", "letters")
    tokens = tokens.join(counters, on="position", how="left", maintain_order="left")
    tokens = tokens.filter(pl.col("form").is_null() | (pl.col("form") == "attached"))
    return tokens.with_columns(text=pl.coalesce("letters", "text")).drop("position", "form", "letters")


def read_throughputs(db: Connection, trials: pl.DataFrame) -> pl.DataFrame:
    """For each file, a hash of what it has `stated`, and its mean `throughput`."""
    names = tuple(name for name, entry in METRICS.items() if entry.family == "throughput")
    sql = f"""SELECT trial, geomean(value) AS throughput, bit_xor(hash(metric, stat)) AS metrics
              FROM core.measurements SEMI JOIN loaded_trials USING (trial)
              WHERE metric IN {names} AND stat IN ('value', 'mean', 'median') AND value > 0 GROUP BY trial"""
    stated = pl.struct("metrics", *(CONDITION + key for key in condition_keys(trials) if splits_points(key))).hash()
    by_file = trials.join(fetch_frame(db, sql), on="trial").select("source", "throughput", stated=stated)
    return by_file.group_by("source").agg(pl.col("stated").sum(), pl.col("throughput").mean())


def _climbing(numbers: pl.DataFrame, tokens: pl.DataFrame, throughputs: pl.DataFrame) -> pl.DataFrame:
    """The series with whose number the throughput of otherwise equal files mostly climbs: it counts GPUs or clients."""
    numbers = numbers.join(throughputs, on="source")
    words = tokens.filter(kind="word").select("source", "text", other="position")
    others = words.join(numbers.select("source", "position"), on="source", maintain_order="left")
    others = (
        others.filter(pl.col("other") != pl.col("position"))
        .group_by("position")
        .agg(others=pl.col("text").str.join("/"))
    )
    curve, throughput = [*_SERIES, "stated", "others"], pl.col("throughput")
    steps = numbers.join(others, on="position", how="left").group_by(*curve, "number").agg(throughput.mean())
    climbs = (throughput.last() >= MIN_CLIMB * throughput.first()) & (throughput.diff() > 0).all()
    curves = steps.sort("number").group_by(curve).agg(pl.len(), climbs=climbs).filter(pl.col("len") > 1)
    return curves.group_by(_SERIES).agg(pl.col("climbs").mean()).filter(pl.col("climbs") > 0.5)


def _numbered(tokens: pl.DataFrame, files: int) -> pl.DataFrame:
    """The series and the `number` of each token that could be a counter: `r3`, or one that ends a name."""
    text, kind, position = pl.col("text"), pl.col("kind"), pl.col("position")
    shared = tokens.select("source", "text").unique()["text"].value_counts().filter(count=files)["text"]
    depth = pl.col("path").str.head(pl.col("start")).str.count_matches("/", literal=True)
    tokens = tokens.with_columns(part=pl.struct("source", depth).rle_id())  # of a path, between two slashes
    last_own_word = pl.when(kind == "word", ~text.is_in(shared.implode())).then(position).max().over("part")
    is_last = (kind == "word") & (position >= last_own_word).fill_null(True)

    before = text.shift().str.to_lowercase()
    starts_part = pl.col("part").ne_missing(pl.col("part").shift())
    is_named_by_folder = (pl.col("source") == pl.col("source").shift()) & before.str.contains(  # gpus/2
        f"^({_NOT_A_REPEAT.pattern})$"
    )
    word_before = pl.when(~starts_part).then(pl.when(kind.shift() == "word").then(before).otherwise(pl.lit("")))
    word_before = word_before.when(is_named_by_folder).then(before).otherwise(pl.lit("/"))
    numbers = tokens.with_columns(word=word_before, is_dated=~starts_part & (pl.col("key").shift() == "date"))
    numbers = numbers.filter(is_last | (kind == "counter")).with_columns(
        text.str.extract_groups(_NUMBERED).struct.unnest()
    )
    has_letters = pl.col("letters") != ""
    form = pl.when(kind == "counter").then(pl.lit("marked")).when(has_letters).then(pl.lit("attached"))
    return numbers.drop_nulls("digits").select(
        *("source", "position", "letters"),
        word=pl.when(has_letters).then(pl.col("letters").str.to_lowercase()).otherwise("word"),
        form=form.when("is_dated").then(pl.lit("dated")).otherwise(pl.lit("separate")),
        number=pl.col("digits").cast(pl.Int64),
    )


def _counts(word: str, form: str, numbers: set[int]) -> bool:
    low, high = min(numbers), max(numbers)
    if form == "marked":  # a few may be missing
        return high - low + 1 <= 1.25 * len(numbers) and (low <= 9 or len(numbers) > 1)
    if _NOT_A_REPEAT.fullmatch(word) or word.isdecimal():  # or a version: 6_4_1
        return False
    if form == "attached" and high <= 1:  # cache0 and cache1 are a switch
        return False
    return low <= (2 if form == "dated" else 1) and high - low + 1 <= 1.25 * len(numbers) and numbers != {0, 1, 2, 4}
