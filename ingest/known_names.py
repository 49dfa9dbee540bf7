"""The names that people give to metrics, datasets and conditions, as patterns for `field_names` to match."""

from ..schemas.conditions import REPLICATE, SYSTEM, WORKLOAD
from ..schemas.metrics import METRICS

_GPU = r"(?:vram|(?:gpu|cuda|device) (?:mem|memory|vram))"
_MEM = rf"(?:{_GPU}|mem|memory)"
PER_TOKEN = "the time of a token after the first, though it may be the whole time over the tokens"
ON_DATASET = "its dataset is its basis"
TEXTS = r"wiki(?: ?text)?(?: ?2| ?103)?|c4|ptb|pg ?19"
TASKS = r"mmlu(?: pro)?|gsm8k|hella ?swag|arc(?: easy| challenge| e| c)?|piqa|winogrande|boolq|gpqa|human ?eval"
_SPEED = r"(?: (?:throughput|speed|rate))?"
# (pattern for the name without its statistic and unit, metric, assumption to note). The unit must suit the metric too.
METRIC_NAMES = [
    (
        r"(e2e )?ttfts?( latency| time)?|ftl|(ttft )?(time to )?(first|1st) tok(en)?( latency| time| ttft)?",
        "ttft",
        "",
    ),
    (r"time to first output token|ttfo", "ttft_visible", ""),
    (r"ttfb|time to first (byte|chunk)", "ttft", "the first chunk of a reply, which may hold no token"),
    (r"tpot( latency)?|(tpot )?time per output token( tpot)?", "tpot", ""),
    (r"(decode|decoding)( latency| time)? per token|per token (decode|decoding) (latency|time)", "tpot", ""),
    (
        r"((latency|time|inference) )?per token|(per )?token latency|per token time|latency per output token",
        "tpot",
        PER_TOKEN,
    ),
    (
        r"itl( latency)?|tbt|(itl )?inter ?token( latency)?( itl)?",
        "itl",
        "the gap between chunks, though some tools mean TPOT by it",
    ),
    (r"(e2e|e2el|end to end|req|request)( latency| time)|e2el?|end to end|ttlt|response time", "e2e", ""),
    (
        r"(overall |http |inference )?latency|latencies|total (latency|time)|wall( time| clock)?",
        "e2e",
        "the time from a request to its last token",
    ),
    (r"(prefill|prompt eval|prompt processing)( time| latency| duration)?", "prefill_time", ""),
    (r"(model )?(load|loading)( time| duration)?", "load_time", ""),
    (
        rf"(per (request|user|stream) )?(decode|decoding|tg\d*|eval){_SPEED}( per (req|request|user|stream))?",
        "decode_throughput",
        "",
    ),
    (rf"(gen|(token |text )?generation){_SPEED}", "decode_throughput", "the speed after the first token"),
    (rf"(prefill( \d+)?|prompt|pp\d*|prompt eval|prompt processing){_SPEED}", "prefill_throughput", ""),
    (
        rf"(total|system|aggregated?|agg|overall) (output|out|gen|generation)( tokens?)?{_SPEED}",
        "output_throughput",
        "",
    ),
    (
        rf"(output|out|generated|completion)( tokens?)?{_SPEED}",
        "output_throughput",
        "the throughput of the whole system, not of one request",
    ),
    (rf"total( tokens?)?{_SPEED}", "total_throughput", ""),
    *(
        (rf"per gpu {word}( tokens?)?{_SPEED}|{word}( tokens?)?{_SPEED} per gpu", f"{kind}_throughput_per_gpu", "")
        for kind, word in (("output", "out(put)?"), ("total", "total"))
    ),
    (r"(request |req |achieved )?throughput|achieved|", "request_throughput", ""),
    (rf"(peak )?({_GPU} (increment|delta)|(incremental|delta) {_GPU})", "vram_increment", ""),
    (rf"{_GPU} baseline|baseline {_GPU}", "vram_baseline", ""),
    (rf"(peak )?({_MEM} (peak )?reserved|reserved( {_MEM})?)( peak)?", "vram_peak_reserved", ""),
    (rf"(peak )?({_MEM} (peak )?alloc(ated)?|alloc(ated)?( {_MEM})?)( peak)?", "vram_peak_allocated", ""),
    (rf"peak {_GPU}( usage)?|{_GPU} peak|gpu peak( mem| memory)?", "vram_peak_allocated", "allocated, not reserved"),
    (rf"{_GPU}( used| usage)?|peak {_GPU} used|used {_GPU}", "vram_used", "the memory in use on the whole GPU"),
    (r"(server |process )?(peak (ram|rss|cpu mem(ory)?)|(ram|rss) peak)", "ram_peak", ""),
    (r"(model|weights?|file|disk) size|model( storage)?|weights|file|(param|weights?) mem(ory)?", "model_bytes", ""),
    (r"size", "model_bytes", "the size of the model"),
    (r"kv( cache)?( size)?", "kv_cache_bytes", ""),
    (r"ppl|perplexity( ppl)?|token perplexity", "perplexity", ""),
    (rf"(?:{TEXTS}) (ppl|perplexity)|(ppl|perplexity) (?:{TEXTS})", "perplexity", ON_DATASET),
    (rf"(?:{TASKS})( acc| accuracy)?|(acc|accuracy) (?:{TASKS})", "accuracy", ON_DATASET),
    (r"word (ppl|perplexity)", "word_perplexity", ""),
    (r"nll( nats)?|negative log likelihood", "nll", ""),
    (r"bpb|bits per byte", "bits_per_byte", ""),
    (r"kld?|kl div(ergence)?", "kl_divergence", ""),
    (r"acc|accuracy|exact match", "accuracy", ""),
    (r"(request )?(error|failure) rate", "error_rate", ""),
    (r"slo goodput", "goodput", ""),
    (r"(num |n )?(in|input|prompt|pp|prefill)( sequence)?( len| length| count)?", "input_tokens", ""),
    (
        r"(num |n )?(out|output|completion|generated|generation|gen|new|tg|decoded?)( sequence)?( len| length| count)?",
        "output_tokens",
        "",
    ),
    (r"(gpu )?power( draw| usage)?", "power", ""),
    (r"((prefix|prompt|kv) cache|prefix) hit( rate| ratio)?", "cache_hit_rate", ""),
    (r"cached|cache read", "cached_tokens", ""),
    *((name.removesuffix("_bytes").replace("_", " "), name, "") for name in METRICS if name != "duration"),
]
CONDITION_NAMES = {
    "model": "mod|model (name|id|path)|llm",
    "quant": "quanti[sz]ation( (method|type|scheme))?|quant (method|type|scheme|mode|level)",
    "engine": "framework|runtime|engine name",
    "device": "gpu( name| type)?|hardware|hw|device name",
    "arm": "variant|scheme|method",
    "prompt_len": "(prompt|input|in) (len|length|size)|isl",
    "output_len": "(output|out|gen|generation) (len|length)|osl|max (new|output) tokens|max tokens|(n|num) predict",
    "batch_size": "batch|bs|bsz|batchsize",
    "concurrency": "conc|concur|(max|max request|num|number of) concurrency|concurrency level|concurrent requests"
    "|(num )?(concurrent )?(users|clients|streams)",
    "request_rate": "(target|offered) (qps|rps|rate)|(qps|rps) target|(req|arrival) rate|offered( load)?",
    "commit": "(git )?commit( (id|hash|sha))?|git (sha|hash|rev|revision)|(build|short) (commit|sha)",
    "dataset": "dataset name",
    "dtype": "dtype|torch dtype",
    "repetition": "rep|repeat|trial|iteration|iter",
    "run": "run (id|number|idx|index)",
} | {f"{key} ": key.replace("_", " ") for key in (*WORKLOAD, *SYSTEM, *REPLICATE)}
