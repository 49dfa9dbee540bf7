"""The specs that ship with the package, and finding the spec that a user names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...schemas.specs.base import Spec, SpecError
from ...schemas.specs.parser import parse

FOLDER = Path(__file__).parent
FIRST = ("quick", "quantization", "kv-cache")
# An example, or a format that one experiment wrote, and the preset that runs that experiment.
RERUNS = {
    "planner-cache": "planner-cache",
    "host-cache": "prefix-cache",
    "phone-chat": "chat",
    "diffusion-bench": "diffusion",
    "atlas-steps": "expert-cache",
    "quantization": "quantization",
}


def names() -> list[str]:
    return list(dict.fromkeys([*FIRST, *sorted(path.stem for path in FOLDER.glob("*.toml"))]))


def about(name: str) -> str:
    """The comment that a preset opens with."""
    lines = (FOLDER / f"{name}.toml").read_text(encoding="utf-8").splitlines()
    return " ".join(line.removeprefix("# ") for line in lines if line.startswith("# "))


def load(name: str, overrides: Mapping[str, Any] | None = None) -> Spec:
    """A preset by its name, or a spec by its path. Unless it names itself, it is named after its file."""
    path = FOLDER / f"{name}.toml" if name in names() else Path(name)
    try:
        return parse(path.read_text(encoding="utf-8-sig"), path.stem, overrides)
    except FileNotFoundError:
        raise SpecError(f"{name} is neither a file nor a preset. The presets are {', '.join(names())}.") from None
    except OSError as error:
        raise SpecError(f"Cannot read {name}: {error.strerror}.") from error
    except UnicodeError as error:
        raise SpecError(f"{name} is not UTF-8 text, as TOML must be.") from error
    except SpecError as error:
        raise SpecError(f"{name}: {error}") from None
