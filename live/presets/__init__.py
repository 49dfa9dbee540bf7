"""The specs that ship with the package, and loading a spec by preset name or path."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...schemas.specs.base import Spec, SpecError
from ...schemas.specs.parser import parse

FOLDER = Path(__file__).parent
LISTED_FIRST = ("quick", "quantization", "kv-cache", "gpu-weights", "gpu-kv-cache")
# Maps an example study, or a format that only one experiment writes, to the preset that repeats the experiment.
PRESET_FOR_EXAMPLE = {
    "planner-cache": "planner-cache",
    "host-cache": "prefix-cache",
    "phone-chat": "chat",
    "diffusion-bench": "diffusion",
    "atlas-steps": "expert-cache",
    "quantization": "quantization",
    "engines": "engines",
}


def names() -> list[str]:
    stems = sorted(path.stem for path in FOLDER.glob("*.toml"))
    return sorted(stems, key=lambda name: LISTED_FIRST.index(name) if name in LISTED_FIRST else len(LISTED_FIRST))


def description(name: str) -> str:
    """Return the comment at the top of a preset's file."""
    lines = (FOLDER / f"{name}.toml").read_text(encoding="utf-8").splitlines()
    return " ".join(line.removeprefix("# ") for line in lines if line.startswith("# "))


def load(name: str, overrides: Mapping[str, Any] | None = None) -> Spec:
    """Load a preset by name, or a spec by path. A spec without a `name` is named after its file."""
    path = FOLDER / f"{name}.toml" if name in names() else Path(name)
    try:
        return parse(path.read_text(encoding="utf-8-sig"), path.stem, overrides)
    except FileNotFoundError:
        raise SpecError(f"{name} is neither a file nor a preset. The presets are {', '.join(names())}.") from None
    except OSError as error:
        raise SpecError(f"Cannot read {name}: {error.strerror}.") from error
    except UnicodeError as error:
        raise SpecError(f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    except SpecError as error:
        raise SpecError(f"{name}: {error}") from None
