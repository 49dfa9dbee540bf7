"""The command `fit`."""

from typing import Annotated

import typer

from .options import open_store
from .terminal import JsonFlag, echo_answer

app = typer.Typer()


@app.command()
def fit(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A Hugging Face id, a folder or a config.json.")],
    prompt_len: Annotated[int, typer.Option(metavar="N", help="Prompt tokens of each sequence.")],
    output_len: Annotated[int, typer.Option(metavar="N", help="Tokens to generate for each sequence.")] = 16,
    batch_size: Annotated[int, typer.Option(metavar="N", help="Sequences generated together.")] = 1,
    dtype: Annotated[str, typer.Option(metavar="D", help="auto (as stored), fp32, fp16 or bf16.")] = "auto",
    weights: Annotated[str, typer.Option(metavar="W", help="stored, or bitsandbytes' int8 or int4.")] = "stored",
    kv_cache: Annotated[
        str, typer.Option(metavar="K", help="retained, recompute, static, quantized (fp8) or offloaded.")
    ] = "retained",
    capacity: Annotated[str | None, typer.Option(metavar="SIZE", help="The GPU's memory, such as 24GiB.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Estimate the GPU memory that a model needs in the transformers engine, with no weights and no GPU."""
    answer = open_store().fit(
        model,
        prompt_len=prompt_len,
        output_len=output_len,
        batch_size=batch_size,
        dtype=dtype,
        weights=weights,
        kv_cache=kv_cache,
        capacity=capacity,
    )
    echo_answer(answer, as_json=as_json)
