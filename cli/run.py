"""`run`: measure, and store the result."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from .terminal import echo

app = typer.Typer()


@app.command()
def run(
    spec: Annotated[str, typer.Argument(metavar="PRESET|SPEC.toml", help="A preset such as quick, or a spec file.")],
    model: Annotated[str | None, typer.Option(metavar="ID", help="Replaces the spec's model.")] = None,
    device: Annotated[str | None, typer.Option(metavar="D", help="auto, cuda, cuda:N, mps or cpu.")] = None,
    rounds: Annotated[int | None, typer.Option(min=1, metavar="N", help="Replaces the spec's rounds.")] = None,
    study: Annotated[str | None, typer.Option(metavar="S", help="Default: the job's name, with its time.")] = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", help="Also write the result file here.")] = None,
    trust_remote_code: Annotated[
        bool, typer.Option("--trust-remote-code", help="Let a model run the code that it ships.")
    ] = False,
    on: Annotated[
        str | None,
        typer.Option(metavar="MACHINE", help="A machine in config.toml, ssh:HOST, ray:ADDRESS or ray:local."),
    ] = None,
    in_job_folder: Annotated[bool, typer.Option("--job", hidden=True, help="The spec is in a job's folder.")] = False,
) -> None:
    """Run an experiment, and store its result as a study."""
    from ..api import arguments
    from ..api.studies import Catalog
    from ..live import presets
    from ..live.jobs import folder, machines, runner

    study = None if study is None else arguments.study_name(study)
    settings = presets.load(spec, {"model": model, "device": device, "rounds": rounds})
    job = folder.Job(Path(spec).parent) if in_job_folder else folder.create_job(settings, machines.choose(on))
    store = partial(Catalog().add_job, job, study)
    runner.run(job, echo, output=output, store=store, trust_remote_code=trust_remote_code)
