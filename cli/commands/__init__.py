"""The commands' options. Each command imports its work when it runs, so that `--help` is quick."""

from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print strict JSON, in the registry's units.")]
