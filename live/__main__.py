"""`python -m inferdeck.live SPEC -o FILE` runs a spec on a machine that has neither Streamlit nor DuckDB."""

import argparse
import sys
from functools import partial
from pathlib import Path

from ..schemas.errors import InferdeckError
from . import presets
from .jobs import folder, runner


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m inferdeck.live", description="Run a spec; write a result file.")
    parser.add_argument("spec", help="a TOML file, or the name of a preset")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the result file to write")
    parser.add_argument("--model", metavar="ID", help="replaces the spec's model")
    parser.add_argument("--device", metavar="D", help="auto, cuda, cuda:N, mps or cpu")
    parser.add_argument("--rounds", type=int, metavar="N")
    parser.add_argument("--trust-remote-code", action="store_true", help="let a model run the code that it ships")
    arguments = parser.parse_args()
    try:
        spec = presets.load(
            arguments.spec, {"model": arguments.model, "device": arguments.device, "rounds": arguments.rounds}
        )
        report = partial(print, flush=True)
        runner.run(
            folder.create_job(spec), report, output=arguments.output, trust_remote_code=arguments.trust_remote_code
        )
    except InferdeckError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
