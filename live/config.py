"""`config.toml` in the data folder: which programs a run may start, and on which machines. No page can change it."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from ..schemas.data_folder import home
from ..schemas.specs.base import Settings, SpecError, Text


class EngineConfig(Settings):
    program: Text | None = None  # default: the engine's usual program, on PATH
    arguments: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)


class MachineConfig(Settings):
    on: Text  # ssh:HOST, ray:ADDRESS or ray:local
    python: Text | None = None  # over SSH, the host's Python that has Inferdeck


class Config(Settings):
    engines: dict[Literal["llama.cpp", "vllm"], EngineConfig] = Field(default_factory=dict)
    machines: dict[str, MachineConfig] = Field(default_factory=dict)


def path() -> Path:
    return home() / "config.toml"


def read() -> Config:
    """Read the file, or raise a SpecError that says what is wrong with it. A missing file is an empty one."""
    try:
        return Config.model_validate(tomllib.loads(path().read_text(encoding="utf-8-sig")))
    except FileNotFoundError:
        return Config()
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, details['loc']))}: {details['msg']}." for details in error.errors())
        raise SpecError(f"{path()}: {' '.join(problems)}") from None
    except (OSError, ValueError) as error:
        raise SpecError(f"Cannot read {path()}: {error}.") from error
