"""`tune`: search for the best way to run a model."""

from functools import partial
from pathlib import Path
from textwrap import indent
from typing import Annotated

import typer

from ..schemas.errors import InferdeckError
from .questions import Maximize, Minimize, Require
from .terminal import JsonFlag, echo, echo_answer

app = typer.Typer()


@app.command()
def tune(
    model: Annotated[str, typer.Argument(metavar="MODEL|SPEC.toml", help="A model, or a spec of the candidates.")],
    minimize: Minimize = None,
    maximize: Maximize = None,
    require: Require = None,
    prompt_len: Annotated[int | None, typer.Option(min=1, metavar="N", help="Prompt tokens. Default: 256.")] = None,
    output_len: Annotated[int | None, typer.Option(min=1, metavar="N", help="Output tokens. Default: 32.")] = None,
    batch_size: Annotated[
        list[int] | None, typer.Option(min=1, metavar="N", help="A batch size or concurrency to try. Repeatable.")
    ] = None,
    engine: Annotated[
        list[str] | None, typer.Option(metavar="E", help="transformers, vllm or llama.cpp. Repeatable. Default: all.")
    ] = None,
    gguf: Annotated[str | None, typer.Option(metavar="FILE|REPO", help="The same model, for llama.cpp.")] = None,
    device: Annotated[str | None, typer.Option(metavar="D", help="auto, cuda, cuda:N, mps or cpu.")] = None,
    budget: Annotated[str, typer.Option(metavar="TIME", help="How long to measure for, at most.")] = "10min",
    study: Annotated[str | None, typer.Option(metavar="S", help="Default: the job's name, with its time.")] = None,
    on: Annotated[
        str | None,
        typer.Option(metavar="MACHINE", help="A machine in config.toml, ssh:HOST, ray:ADDRESS or ray:local."),
    ] = None,
    trust_remote_code: Annotated[
        bool, typer.Option("--trust-remote-code", help="Let a model run the code that it ships.")
    ] = False,
    as_json: JsonFlag = False,
    in_job_folder: Annotated[bool, typer.Option("--job", hidden=True, help="The spec is in a job's folder.")] = False,
) -> None:
    """Find the best way to run a model within some limits, by measuring. Exits with 3 if nothing passes."""
    from ..api import arguments
    from ..api.questions import tune as answers
    from ..api.tuning import job as tuning
    from ..api.tuning import plan
    from ..live.jobs import folder, machines

    study = None if study is None else arguments.study_name(study)
    if in_job_folder:
        job = folder.Job(Path(model).parent)
    else:
        asked, machine = plan.ask(minimize, maximize, require or [], budget), machines.choose(on)
        settings = {"prompt_len": prompt_len, "output_len": output_len, "batch_sizes": batch_size}
        others = {"engines": engine, "gguf": gguf, "device": device}
        if plan.is_spec(model):
            spec, planned = plan.for_spec(asked, model, settings | others, machine)
        else:
            spec, planned = plan.for_model(asked, plan.space_of({"model": model} | settings | others), machine)
        job = folder.create_job(spec, machine, planned)
    final = tuning.run(job, partial(echo, error=True), study, trust_remote_code=trust_remote_code)
    ending = final.text + (f" Study: {final.study}" if final.study else "")
    answer = answers.tune(job, final.study)
    if final.state != "done" and not answer.pick:
        raise InferdeckError(ending)
    echo(f"{ending}\n", error=True)
    echo_answer(answer, as_json=as_json)
    if answer.recipe and not as_json:
        echo(f"\nThe winner's spec, for `inferdeck run`:\n\n{indent(answer.recipe.spec.toml().strip(), '    ')}")
        if how := answer.recipe.code or answer.recipe.command:
            echo(f"\nTo run it that way:\n\n{indent(how, '    ')}")
    if final.state not in ("done", "cancelled"):
        raise InferdeckError(ending)
    if not answer.winner:
        raise typer.Exit(3)
