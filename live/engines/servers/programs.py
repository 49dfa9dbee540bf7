"""Finds an engine's program, and the arguments and environment that `config.toml` and the arm add to it."""

import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from ....schemas.conditions import is_secret
from ....schemas.specs.base import SpecError
from ....schemas.specs.engines import Arm, EngineName, flag_name, reserved_flags
from ... import config


def settings(engine: EngineName) -> config.EngineConfig:
    return next((entry for name, entry in config.read().engines.items() if name == engine), config.EngineConfig())


def find(engine: EngineName, usual_name: str) -> str | None:
    """Return the path of the program that the config file names, or else of the usual one on PATH."""
    return shutil.which(Path(settings(engine).program or usual_name).expanduser())


def require(engine: EngineName, usual_name: str, install_hint: str) -> str:
    """Return what `find` does, or raise a SpecError that says how to install the program."""
    if path := find(engine, usual_name):
        return path
    if program := settings(engine).program:
        raise SpecError(f"{config.path()} names {program} for {engine}, and there is no such program.")
    raise SpecError(
        f"{usual_name} is not on PATH. {install_hint} "
        f'If it is installed elsewhere, set `program` under [engines."{engine}"] in {config.path()}.'
    )


def extra_arguments(arm: Arm) -> list[str]:
    """Return the config file's arguments, then the arm's. They go last, so that they override the engine's own."""
    configured = settings(arm.engine).arguments
    if reserved := reserved_flags(configured):
        raise SpecError(
            f"{config.path()}: Inferdeck sets the server's address and model, so remove {', '.join(reserved)}."
        )
    return [*configured, *arm.arguments]


def refuse_flags(arm: Arm, settings_by_flag: Mapping[str, str]) -> None:
    """Refuse an extra argument that would override a typed setting, whose condition would then be false."""
    for argument in extra_arguments(arm):
        if setting := settings_by_flag.get(flag_name(argument) or ""):
            raise SpecError(f"{arm.name}: use the setting `{setting}` in place of the argument {argument}.")


def conditions(arm: Arm) -> dict[str, str]:
    """Record the extra arguments and environment, since they can change a result. Secrets are left out."""
    arguments = []
    in_secret = False
    for argument in extra_arguments(arm):
        if name := flag_name(argument):
            in_secret = is_secret(name)
        if not in_secret:
            arguments.append(argument)
    variables = [
        f"{name}={value}"
        for name, value in sorted(settings(arm.engine).env.items())
        if not is_secret(name) and "@" not in value  # a URL may hold a password
    ]
    return {key: shlex.join(words) for key, words in (("arguments", arguments), ("environment", variables)) if words}
