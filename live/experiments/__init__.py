"""The experiments. Each is a module, named after it, with the three functions of `Experiment`."""

import importlib
from collections.abc import Iterable
from typing import Any, Protocol, cast

from ...schemas.records import Trial


class Experiment(Protocol):
    """`spec`, `arm` and `workload` are instances of the classes in the experiment's module in `schemas/specs/`."""

    def check(self, spec: Any, arm: Any) -> dict[str, str]:
        """Raise a SpecError if the arm cannot run, download what it needs, and return its conditions."""

    def load(self, spec: Any, arm: Any) -> Any:
        """Load what the arm's workloads share, such as the model. Called once in each of the arm's processes."""

    def measure(self, spec: Any, arm: Any, loaded: Any, workload: Any) -> Iterable[Trial | str]:
        """Yield trials, and notes about them. The runner adds the conditions of the arm, workload and round."""


def import_experiment(name: str) -> Experiment:
    return cast(Experiment, importlib.import_module(f"{__name__}.{name.replace('-', '_')}"))
