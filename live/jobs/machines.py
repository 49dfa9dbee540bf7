"""Where a job runs: what `--on` or a name in config.toml stands for."""

import re
from typing import Literal

from ...schemas.specs.base import SpecError
from .. import config
from .messages import Message

FORMS = "ssh:HOST, ray:ADDRESS or ray:local"


class Machine(Message):
    name: str  # as the user chose it
    kind: Literal["local", "ssh", "ray"]
    address: str = ""
    python: str | None = None

    @property
    def queue(self) -> str | None:
        """Jobs with the same queue take turns. A Ray cluster has none, since Ray schedules its rounds."""
        if self.kind == "ssh":
            return f"ssh:{self.address.rpartition('@')[2]}"
        return "local" if self.kind == "local" or self.address == "local" else None


LOCAL = Machine(name="local", kind="local")


def named() -> dict[str, Machine]:
    """Return the machines of config.toml."""
    machines = {}
    for name, entry in config.read().machines.items():
        if not (machine := _parse(entry.on, name, entry.python)):
            raise SpecError(f"{config.path()}: machines.{name}.on should be {FORMS}.")
        machines[name] = machine
    return machines


def choose(on: str | None) -> Machine:
    """Return the machine that `--on` names."""
    if on is None:
        return LOCAL
    machines = {LOCAL.name: LOCAL} | named()
    if machine := machines.get(on) or _parse(on, on):
        return machine
    names = ", ".join(machines)
    raise SpecError(f"There is no machine {on!r}. Use {FORMS}, or one of: {names}. Name others in {config.path()}.")


def _parse(on: str, name: str, python: str | None = None) -> Machine | None:
    kind, _, address = on.partition(":")
    # ssh would take a leading dash as an option, and may pass a host's name to a shell in its ProxyCommand.
    if not re.fullmatch(r"[\w\[][\w.@:/%\[\]-]*", address):
        return None
    if kind == "ssh":
        return Machine(name=name, kind="ssh", address=address, python=python)
    return Machine(name=name, kind="ray", address=address) if kind == "ray" else None
